"""Hides secrets in a result and shortens it before it is stored.

This runs after checks and mocks, which see everything.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Self
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from greenroom.core import limits
from greenroom.core.json_values import strings_in
from greenroom.core.jsons import Json, JsonObject, as_text, dumps, loads
from greenroom.core.transcript import PlayedStep, Turn

HIDDEN = "[hidden]"
PLACEHOLDER = "placeholder-for-"
"""How the stand-in for a secret begins."""

_SENSITIVE = re.compile(
    r"token(?!s(_|$)|iz)|pass_?(w(or)?d|phrase|code)|secret(?!ar)|(api|access|private|auth|signing)_?key|authorization"
    r"|credential|cookie|(^|_)(senha|pin|pwd|cvv|cvc|jwt|otp|bearer)(_|$)|^pass$|(^|_)auth$"
)
_SENSITIVE_IN_QUERY = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature"})
_WORD_GAP = re.compile(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])")
# A name and its value inside text: JSON, even cut off; a query or a form; XML; and the password of an address.
_NAMED_IN_TEXT = (
    ('"', re.compile(r'"(?P<name>[\w .-]{1,64})"\s*+:\s*+(?:"(?P<text>(?>[^"\\]|\\.)*+)|(?P<number>-?\d[\d.]*+))')),
    ("=", re.compile(r"(?:^|(?<=[?&]))(?P<name>[\w.%\[\]-]{1,64})=(?P<encoded>[^&#?\s\"'<>\\]++)")),
    ("</", re.compile(r"<(?P<name>[\w:.-]{1,64})(?:\s[^<>]{0,200})?>(?P<text>[^<]++)(?=</)")),
    ("@", re.compile(r"(?P<name>://)[^/?#:\s\"]*+:(?P<encoded>[^/?#\s\"]+)(?=@)")),
)
_URL = re.compile(r"(?P<scheme>[^:/?#]*)(?:://)?(?P<authority>[^/?#]*)/?(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_TEMPLATE_TAG = re.compile(r"\{\{(?:\s*'[{}]{2}'\s*|[^{}]*)\}\}")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token)(\s+|$)")
_FIELD_NAME = re.compile(r"[a-z_]{1,15}|actions_not_played|earlier_messages")
_PLAIN_HEADERS = frozenset({"accept", "accept-language", "content-type", "user-agent", "cache-control"})
_KEPT_SEGMENT = re.compile(r"[a-z]{1,10}|v\d{1,2}(\.\d|[a-z]{1,5}\d?)?")
# Hiding a shorter value wherever it shows up would blot out ordinary words and numbers.
_SHORTEST_SECRET = 4
_SHORTEST_HEADER = 8
_SHORTEST_IN_URL = 12
_SMALLEST_NUMBER = 100_000


@lru_cache(maxsize=4096)
def is_sensitive(name: str) -> bool:
    return _SENSITIVE.search(_WORD_GAP.sub("_", name).lower()) is not None


def _url_parts(url: str) -> re.Match[str]:
    parts = _URL.match(url)
    assert parts
    return parts


def redact_url(url: str) -> str:
    """Return the URL with all hidden but its scheme, host, a short first path segment and the query's names."""
    parts = _url_parts(url)
    first, *rest = parts["path"].split("/")
    kept = [first] if _KEPT_SEGMENT.fullmatch(first) else []
    segments = [*kept, HIDDEN] if any(rest) or (first and not kept) else kept
    pairs = (pair.partition("=") for pair in parts["query"].split("&") if pair)
    query = "&".join(f"{name}={HIDDEN}" if equals else HIDDEN for name, equals, _ in pairs)
    host = parts["authority"].rpartition("@")[2]
    return f"{parts['scheme']}://{host}/{'/'.join(segments)}" + (f"?{query}" if query else "")


def _is_sensitive_pair(pair: re.Match[str]) -> bool:
    name = pair["name"]
    in_address = pair.lastgroup == "encoded" and (name == "://" or name.lower() in _SENSITIVE_IN_QUERY)
    return in_address or is_sensitive(name)


def _hide_pair(pair: re.Match[str]) -> str:
    if not _is_sensitive_pair(pair):
        return pair[0]
    before = pair[0][: pair.start(pair.lastgroup or 0) - pair.start()]
    return before + (f'"{HIDDEN}"' if pair.lastgroup == "number" else HIDDEN)


def without_sensitive(value: Json) -> Json:
    """Return the value with whatever is under a name like token, password or apiKey hidden, inside its text too."""
    if isinstance(value, str):
        for mark, pairs in _NAMED_IN_TEXT:
            if mark in value:
                value = pairs.sub(_hide_pair, value)
        return value
    if isinstance(value, dict):
        return {key: HIDDEN if is_sensitive(key) else without_sensitive(item) for key, item in value.items()}
    return [without_sensitive(item) for item in value] if isinstance(value, list) else value


def redact_step_value(message: Json) -> Json:
    """Return a step's input or output as results show it, with headers, query and sensitive values hidden."""
    safe = without_sensitive(message)
    if isinstance(safe, dict):
        for part in ("headers", "query") if "url" in safe else ("headers",):
            if isinstance(safe.get(part), dict):
                safe[part] = dict.fromkeys(safe[part], HIDDEN)
        if "method" in safe and isinstance(safe.get("url"), str) and safe["url"].lower().startswith("http"):
            safe["url"] = redact_url(safe["url"])
    return safe


def without_step_secrets(given: JsonObject) -> JsonObject:
    """Return a step's input with only its sensitive values hidden. A Redactor must still hide the known secrets."""
    safe: JsonObject = without_sensitive(given)
    for part in ("headers", "query"):
        if isinstance(fields := safe.get(part), dict):
            named = (name for name in fields if name.lower().rpartition("-")[2] in _SENSITIVE_IN_QUERY)
            safe[part] = fields | dict.fromkeys(named, HIDDEN)
    return safe


def header_secrets(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield the parts of literal header values that are worth hiding wherever they show up."""
    for name, value in headers:
        if name.lower() not in _PLAIN_HEADERS:
            shortest = _SHORTEST_SECRET if is_sensitive(name) else _SHORTEST_HEADER
            for literal in map(str.strip, _TEMPLATE_TAG.split(value)):
                credential = _SCHEME.sub("", literal)
                if len(credential) >= shortest:
                    yield credential


def _sensitive_values(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        for mark, pairs in _NAMED_IN_TEXT:
            if mark in value:
                for pair in filter(_is_sensitive_pair, pairs.finditer(value)):
                    written = pair[pair.lastgroup or 0]
                    yield from (written, unquote(written), unquote_plus(written))
        if value[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                yield from _sensitive_values(loads(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            if not is_sensitive(key):
                yield from _sensitive_values(item)
            elif type(item) is int:
                yield str(item)
            else:
                yield from (_SCHEME.sub("", text) for _, text in strings_in(item))
    elif isinstance(value, list):
        for item in value:
            yield from _sensitive_values(item)


def _long_url_parts(step: PlayedStep) -> Iterator[str]:
    """Yield the long parts of a real request's path and query, which the server may send back."""
    if step.real and isinstance(url := step.input.get("url"), str):
        parts = _url_parts(url)
        inline = (pair.partition("=")[2] for pair in parts["query"].split("&"))
        given = (text for _, text in strings_in(step.input.get("query")))
        written = [*map(unquote, (*parts["path"].split("/"), *inline)), *given]
        yield from (text for text in written if len(text) >= _SHORTEST_IN_URL)


def _without_sensitive_calls(message: JsonObject) -> JsonObject:
    if message["role"] == "tool":
        return message | {"content": without_sensitive(message["content"])}
    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [call | {"function": without_sensitive(call["function"])} for call in calls]}
    return message


def _spellings(secret: str) -> set[str]:
    in_json = {dumps(secret).decode()[1:-1], json.dumps(secret)[1:-1]}
    twice = {dumps(each).decode()[1:-1] for each in in_json}
    raw = secret.encode(errors="replace")
    return {secret, *in_json, *twice, repr(secret)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)}


def shorten(text: str, most: int = limits.STORED_VALUE_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}… [shortened from {len(text):,} characters]"


class Redactor:
    """Hides known secrets wherever they show up, and only then shortens, so that no secret is cut in half."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = frozenset(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._spellings = {each for secret in self._secrets for each in _spellings(secret)}
        self._encoded = [dumps(spelling)[1:-1] for spelling in self._spellings]

    def knowing(self, secrets: Iterable[str]) -> Self:
        """Return a redactor that also hides these secrets."""
        more = frozenset(secrets) - self._secrets
        return type(self)(self._secrets | more) if more else self

    def concealing(self, turns: Iterable[Turn], messages: list[JsonObject] | None = None, given: Json = None) -> Self:
        """Hide, in place, what the turns and a trace's `messages` may not keep.

        The result also knows the hidden values, and those under sensitive names in what the agent was `given`.
        """
        met = list(_sensitive_values(given))
        for call in (call for turn in turns for call in turn.tool_calls):
            met += _sensitive_values([call.args, call.result])
            call.args, call.result = without_sensitive(call.args), without_sensitive(call.result)
            for step in call.steps:
                met += [*_sensitive_values([step.input, step.output]), *_long_url_parts(step)]
                step.input, step.output = redact_step_value(step.input), redact_step_value(step.output)
        if not (met := [value for value in met if not value.startswith(PLACEHOLDER) and value != HIDDEN]):
            return self
        if messages:
            # A value too short to be hidden everywhere is still hidden under its name.
            messages[:] = map(_without_sensitive_calls, messages)
        return self.knowing(met)

    def text(self, text: str) -> str:
        spans = []
        for spelling in self._spellings:
            start = -len(spelling)
            while (start := text.find(spelling, start + len(spelling))) >= 0:
                spans.append((start, start + len(spelling)))
        if not spans:
            return text
        # All are found before any is replaced, so that of two that overlap neither is left in part.
        pieces, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def value(self, value: Json, most: int | None = None) -> Json:
        """Return the JSON with secrets hidden, and strings and arrays that are longer than `most` cut and marked."""
        if isinstance(value, str):
            return self.text(value) if most is None else shorten(self.text(value), most)
        if type(value) is int and value >= _SMALLEST_NUMBER and str(value) in self._secrets:
            return HIDDEN
        if isinstance(value, dict):
            # A password such as `user` must not rename the record's own fields.
            return {
                key if _FIELD_NAME.fullmatch(key) else self.value(key, most): self.value(item, most)
                for key, item in value.items()
            }
        if isinstance(value, list):
            cut = [f"… [shortened from {len(value):,} items]"] if most and len(value) > most else []
            return [self.value(item, most) for item in value[:most]] + cut
        return value

    def stored(self, result: object) -> bytes:
        """Return the JSON to store. Most results hold no secret and nothing long, and are never walked."""
        data = dumps(result)
        if len(data) <= limits.STORED_VALUE_CHARACTERS and not any(secret in data for secret in self._encoded):
            return data
        return dumps(self.value(loads(data), limits.STORED_VALUE_CHARACTERS))

    def line(self, text: Json, most: int = 4000) -> str:
        """Return text that a database column can hold: no secret, no NUL, no half of a surrogate pair, and not long."""
        safe = shorten(self.text(as_text(text)), most)
        return safe.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()
