"""Renders `{{ path }}` templates. Each placeholder is replaced once, and no value is ever read as a template."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Final
from urllib.parse import quote

from greenroom.core.errors import GreenroomError
from greenroom.core.json_values import ABSENT, value_at
from greenroom.core.jsons import Json, JsonObject, as_text
from greenroom.core.origins import origin_of

ROOTS = frozenset({"args", "steps", "contact", "conversation", "now", "secrets"})

LITERAL_BRACES = "{{ '{{' }}"
"""The escape that stands for `{{`, as in Jinja. `{{ '}}' }}` stands for `}}`, and `{{ '{%' }}` for `{%`."""

# With a double quote or a line break inside, braces are an example of JSON in a prompt.
_TAG = re.compile(r"""\{\{[ \t]*+(?:'(?P<braces>\{\{|\}\}|\{%)'[ \t]*+|(?P<path>[^{}"\n]++))\}\}""")
_AUTHORITY = re.compile(r"(?:[^/?#]*://)?(?:[^/?#]*@)?(?P<host>[^/?#]*)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_DOT_SEGMENT = re.compile(r"/\.\.?(?=/|$)")

Resolve = Callable[[str], Json]


class TemplateError(GreenroomError):
    def __init__(self, detail: str) -> None:
        super().__init__("missing_value", detail)


def _split(template: str) -> tuple[str, ...]:
    parts, text, done = [], [], 0
    for tag in _TAG.finditer(template):
        text += [template[done : tag.start()], tag["braces"] or ""]
        done = tag.end()
        if tag["path"]:
            parts += ["".join(text), tag["path"].strip()]
            text = []
    return (*parts, "".join([*text, template[done:]]))


_split_once = lru_cache(maxsize=4096)(_split)


def split_template(template: str) -> tuple[str, ...]:
    """Split a template into literal text, at even indexes, and placeholders' paths, at odd ones."""
    if "{{" not in template:
        return (template,)
    # Long templates are not kept, so that the cache stays small.
    return _split_once(template) if len(template) < 4096 else _split(template)


def paths_in(template: str) -> tuple[str, ...]:
    return split_template(template)[1::2]


def escape(value: Json) -> Json:
    """Return the template that renders as exactly this text, or as this JSON with all its strings."""
    if isinstance(value, str):
        return value.replace("{{", LITERAL_BRACES) if "{{" in value and _TAG.search(value) else value
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    return [escape(item) for item in value] if isinstance(value, list) else value


def is_placeholder(template: str) -> bool:
    """Return whether the template is one placeholder and nothing else."""
    parts = split_template(template)
    return len(parts) == 3 and not parts[0] and not parts[2]


def root_of(path: str) -> str | None:
    """Return the path's first part if it is one of ROOTS, or None if the path names a variable."""
    root = path.partition(".")[0]
    return root if root in ROOTS else None


def _deep_merge(weaker: Json, stronger: Json) -> Json:
    if not (isinstance(weaker, dict) and isinstance(stronger, dict)):
        return stronger
    return weaker | {key: _deep_merge(weaker.get(key), value) for key, value in stronger.items()}


@dataclass(slots=True)  # Not frozen: it is built very often, and freezing triples the cost.
class Variables:
    """Layers of variables, of which the first to have a value wins.

    Each may write `a.b` as one key or as nested objects.
    """

    layers: Final[Sequence[JsonObject]] = ()

    def under(self, stronger: JsonObject) -> "Variables":
        return Variables((stronger, *self.layers)) if stronger else self

    def has(self, path: str) -> bool:
        return any(value_at(layer, path) is not ABSENT for layer in self.layers)

    def merged(self) -> JsonObject:
        """Return the layers as one object."""
        return reduce(_deep_merge, reversed(self.layers), {})

    def __call__(self, path: str) -> Json:
        for layer in self.layers:
            if (value := value_at(layer, path)) is not ABSENT:
                return value
        raise TemplateError(f"The variable `{path}` has no value.")


def _as_template_text(value: Json) -> str:
    return "" if value is None else as_text(value)


def render_text(template: str, resolve: Resolve) -> str:
    parts = split_template(template)
    if len(parts) == 1:
        return parts[0]
    return "".join(_as_template_text(resolve(part)) if index % 2 else part for index, part in enumerate(parts))


def fill_known(template: str, text_for: Callable[[str], str | None]) -> str:
    """Render a text, leaving as written each placeholder for which `text_for` returns None."""

    def fill(tag: re.Match[str]) -> str:
        text = tag["braces"] or text_for(tag["path"].strip())
        return tag[0] if text is None else text

    return _TAG.sub(fill, template)


def render(template: Json, resolve: Resolve) -> Json:
    """Render every string in a value. One that is only a placeholder keeps the JSON type of what it names."""
    if isinstance(template, str):
        return resolve(split_template(template)[1]) if is_placeholder(template) else render_text(template, resolve)
    if isinstance(template, dict):
        return {key: render(item, resolve) for key, item in template.items()}
    return [render(item, resolve) for item in template] if isinstance(template, list) else template


def render_headers(headers: Mapping[str, str], resolve: Resolve) -> dict[str, str]:
    return {name: _CONTROL.sub(" ", render_text(value, resolve)).strip() for name, value in headers.items()}


@lru_cache(maxsize=1024)
def _url_pieces(template: str) -> tuple[tuple[str, str], ...]:
    """Split a URL into pieces, each with its role: `text`, a `host` placeholder, or a `value` placeholder."""
    parts = split_template(template)
    masked = "".join("x" if index % 2 else part for index, part in enumerate(parts))
    authority = _AUTHORITY.match(masked)
    assert authority
    scheme_end = masked.find("://", 0, authority.start("host"))
    roles, offset = [], 0
    for index, part in enumerate(parts):
        in_host = offset < scheme_end or authority.start("host") <= offset < authority.end("host")
        roles.append((("host" if in_host else "value") if index % 2 else "text", part))
        offset += 1 if index % 2 else len(part)
    return tuple(roles)


def host_paths(template: str) -> Iterator[str]:
    """Yield the paths of the placeholders in a URL's scheme, host and port."""
    return (piece for role, piece in _url_pieces(template) if role == "host")


def url_origin(template: str, host_variables: Variables) -> str:
    """Return the URL's origin. Raises TemplateError if it is invalid or depends on anything but `host_variables`."""
    parts = [
        piece if role == "text" else _as_template_text(host_variables(piece)) if role == "host" else None
        for role, piece in _url_pieces(template)
    ]
    try:
        # Two fillings, since a variable such as `https:/` could leave the host to the value that follows it.
        (origin,) = {origin_of("".join(filler if part is None else part for part in parts)) for filler in "xy"}
    except ValueError:
        raise TemplateError("The URL must begin with http:// or https:// and a valid host.") from None
    return origin


def render_url(template: str, resolve: Resolve, host_variables: Variables) -> str:
    """Render a URL, percent-encoding its values.

    Only `host_variables` can fill in the host, and they are not encoded.
    """
    url = ""
    for role, piece in _url_pieces(template):
        if role == "value":
            url += quote(_as_template_text(resolve(piece)), safe="", errors="replace")
        else:
            url += piece if role == "text" else _as_template_text(host_variables(piece))
    if len(_DOT_SEGMENT.findall(url.partition("?")[0])) > len(_DOT_SEGMENT.findall(template.partition("?")[0])):
        raise TemplateError("A value of `.` or `..` cannot go into a URL's path.")
    return url
