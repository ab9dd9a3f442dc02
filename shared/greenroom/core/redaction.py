"""What a stored result may keep. Checks and mocks see everything; this runs after them."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from greenroom.core import limits
from greenroom.core.jsons import Json, JsonObject, as_text, dumps, loads
from greenroom.core.paths import strings_in
from greenroom.core.transcript import Turn

HIDDEN = "[hidden]"

_SENSITIVE = re.compile(
    r"token(?!s|iz)|passw(or)?d|passphrase|secret(?!ar)|(api|access|private|auth)key|authorization|credential|cookie"
    r"|senha|^(pin|pwd|pass|cvv|auth|jwt)$"
)
_PLAIN_HEADERS = frozenset({"accept", "accept-language", "content-type", "user-agent", "cache-control"})
_KEPT_SEGMENT = re.compile(r"[a-z]{1,10}|v\d{1,2}(\.\d|[a-z]{1,5}\d?)?")
# Hiding a shorter value wherever it shows up would blot out ordinary words and numbers.
_SHORTEST_SECRET = 4
_SHORTEST_HEADER = 8
_SHORTEST_IN_KEYS = 16


@lru_cache(maxsize=4096)
def is_sensitive(name: str) -> bool:
    return _SENSITIVE.search(re.sub(r"[^a-z]", "", name.lower())) is not None


def shown_url(url: str) -> str:
    """Scheme, host, a short first path segment and the query's names."""
    parts = urlsplit(url)
    first, *rest = parts.path.removeprefix("/").split("/")
    kept = [first] if _KEPT_SEGMENT.fullmatch(first) else []
    segments = [*kept, HIDDEN] if any(rest) or (first and not kept) else kept
    pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
    query = "&".join(f"{name}={HIDDEN}" if equals else HIDDEN for name, equals, _ in pairs)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{'/'.join(segments)}" + (f"?{query}" if query else "")


def without_sensitive(value: Json) -> Json:
    """The value with whatever stands under a name like token, password or apiKey hidden."""
    if isinstance(value, dict):
        return {key: HIDDEN if is_sensitive(key) else without_sensitive(item) for key, item in value.items()}
    return [without_sensitive(item) for item in value] if isinstance(value, list) else value


def shown(message: Json) -> Json:
    """A step's input or output as results show it."""
    safe = without_sensitive(message)
    if isinstance(safe, dict):
        for part in ("headers", "query") if "url" in safe else ("headers",):
            if isinstance(safe.get(part), dict):
                safe[part] = dict.fromkeys(safe[part], HIDDEN)
        if "method" in safe and isinstance(safe.get("url"), str) and safe["url"].lower().startswith("http"):
            safe["url"] = shown_url(safe["url"])
    return safe


def header_secrets(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The parts of literal header values that are worth hiding wherever they show up."""
    for name, value in headers:
        if name.lower() not in _PLAIN_HEADERS:
            shortest = _SHORTEST_SECRET if is_sensitive(name) else _SHORTEST_HEADER
            for literal in map(str.strip, re.split(r"\{\{[^{}]*\}\}", value)):
                credential = re.sub(r"(?i)^(bearer|basic|token)\b\s*", "", literal)
                if len(credential) >= shortest:
                    yield credential


def _sensitive_values(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if not is_sensitive(key):
                yield from _sensitive_values(item)
            elif type(item) is int:
                yield str(item)
            else:
                yield from (text for _, text in strings_in(item))
    elif isinstance(value, list):
        for item in value:
            yield from _sensitive_values(item)
    elif isinstance(value, str) and value[:1] in ("{", "[") and _SENSITIVE.search(value.lower().replace("_", "")):
        try:
            yield from _sensitive_values(loads(value))
        except (ValueError, RecursionError):
            return


def _request_secrets(request: JsonObject) -> Iterator[str]:
    if isinstance(url := request.get("url"), str) and (password := re.match(r"\w+://[^/?#:]*:([^/?#]*)@", url)):
        yield unquote(password[1])
    if isinstance(body := request.get("body"), str) and "=" in body:
        yield from (value for name, value in parse_qsl(body) if is_sensitive(name))


def _spellings(secret: str) -> set[str]:
    in_json = dumps(secret).decode()[1:-1]
    raw = secret.encode(errors="replace")
    return {secret, in_json, dumps(in_json).decode()[1:-1], quote(raw, safe=""), quote_plus(raw)}


def shortened(text: str, most: int = limits.STORED_VALUE_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}… [shortened from {len(text):,} characters]"


class Redactor:
    """Hides known secrets wherever they show up, and only then shortens, so that no secret is cut in half."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = frozenset(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._spellings = sorted({each for secret in self._secrets for each in _spellings(secret)}, key=len)[::-1]
        self._encoded = [dumps(spelling)[1:-1] for spelling in self._spellings]

    def knowing(self, secrets: Iterable[str]) -> "Redactor":
        more = frozenset(secrets) - self._secrets
        return Redactor(self._secrets | more) if more else self

    def concealing(self, turns: Iterable[Turn]) -> "Redactor":
        """Hide, in place, what the turns' calls and steps may not keep. The result also knows the hidden values."""
        met: list[str] = []
        for call in (call for turn in turns for call in turn.tool_calls):
            met += _sensitive_values([call.args, call.result])
            call.args, call.result = without_sensitive(call.args), without_sensitive(call.result)
            for step in call.steps:
                met += [*_sensitive_values([step.input, step.output]), *_request_secrets(step.input)]
                step.input, step.output = shown(step.input), shown(step.output)
        return self.knowing(met) if met else self

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, HIDDEN)
        return text

    def value(self, value: Json, most: int | None = None) -> Json:
        """Plain JSON with secrets hidden, and strings and arrays that are longer than `most` cut and marked."""
        if isinstance(value, str):
            return self.text(value) if most is None else shortened(self.text(value), most)
        if isinstance(value, dict):
            return {
                self.text(key) if len(key) >= _SHORTEST_IN_KEYS else key: self.value(item, most)
                for key, item in value.items()
            }
        if isinstance(value, list):
            cut = [f"… [shortened from {len(value):,} items]"] if most and len(value) > most else []
            return [self.value(item, most) for item in value[:most]] + cut
        return value

    def stored(self, result: object) -> bytes:
        """The JSON to keep. Most results hold no secret and nothing long, and are never walked."""
        data = dumps(result)
        if len(data) <= limits.STORED_VALUE_CHARACTERS and not any(secret in data for secret in self._encoded):
            return data
        return dumps(self.value(loads(data), limits.STORED_VALUE_CHARACTERS))

    def line(self, text: Json, most: int = 4000) -> str:
        """Text that a database column can hold: no secret, no NUL, no half of a surrogate pair, and not long."""
        safe = shortened(self.text(as_text(text)), most)
        return safe.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()
