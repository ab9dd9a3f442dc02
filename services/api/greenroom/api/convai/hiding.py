"""Header values and tokens in what was sent. They are hidden on reading, and kept when they come back hidden."""

from collections.abc import Iterator

from greenroom.api.convai.wire import refuse
from greenroom.core.errors import pointer_to
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.redaction import HIDDEN
from greenroom.document.agent.headers import with_values

Place = tuple[str | int, ...]


def _secrets(sent: Json, place: Place = (), tool: Json = None) -> Iterator[tuple[Place, tuple[str, ...], str]]:
    """Each with its place and with what it is for: its tool, the scheme and host that it goes to, and its name."""
    if isinstance(sent, list):
        for number, item in enumerate(sent):
            yield from _secrets(item, (*place, number), tool)
    elif isinstance(sent, dict):
        for key, value in sent.items():
            if key == "request_headers" and isinstance(value, dict):
                goes_to = str(sent.get("url")).split("/")[:3]
                for name, text in value.items():
                    if isinstance(text, str):
                        yield (*place, key, name), (str(tool), *goes_to, name.lower()), text
            elif key == "shareable_token" and isinstance(value, str):
                yield (*place, key), (key,), value
            else:
                yield from _secrets(value, (*place, key), sent.get("name") if place[-2:-1] == ("tools",) else tool)


def hidden(sent: JsonObject) -> JsonObject:
    shown: JsonObject = with_values(sent, ((place, HIDDEN) for place, _, _ in _secrets(sent)))
    return shown


def with_hidden_kept(sent: JsonObject, before: JsonObject) -> JsonObject:
    stored = {purpose: value for _, purpose, value in _secrets(before)}
    wanted = [(place, purpose) for place, purpose, value in _secrets(sent) if value == HIDDEN]
    for place, purpose in wanted:
        if purpose not in stored:
            refuse(pointer_to(*place), "No value is stored under this name for this host. Enter it again.")
    whole: JsonObject = with_values(sent, ((place, stored[purpose]) for place, purpose in wanted))
    return whole
