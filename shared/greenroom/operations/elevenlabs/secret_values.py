"""This module protects the secrets in what ElevenLabs' clients send.

Those that Greenroom never uses are dropped on arrival. Header values and tokens are stored, hidden when they are read,
and restored when a client sends the hidden form back.
"""

from collections.abc import Iterator
from typing import NamedTuple

from greenroom.core.errors import BadInput, pointer_to
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.parsing import Parsed
from greenroom.core.redaction import HIDDEN
from greenroom.document.agent.headers import with_values
from greenroom.operations.elevenlabs.translation.parsing import SECRET_PREFIX, refuse

Place = tuple[str | int, ...]


def read_body(body: Parsed) -> JsonObject:
    """Return the object in a request's body, without the secrets that Greenroom never uses."""
    if body.faults:
        raise BadInput("invalid_request", body.faults)
    if not isinstance(body.value, dict):
        refuse("", "Expected an object.")
    sent: JsonObject = _drop_unused_secrets(body.value)
    return sent


def _drop_unused_secrets(sent: Json, parent_key: str = "") -> Json:
    """Blank out `secret__` variables, and the headers of the tool calls in a chat history."""
    if isinstance(sent, list):
        return [_drop_unused_secrets(item) for item in sent]
    if not isinstance(sent, dict):
        return sent
    if parent_key == "tool_details" and isinstance(sent.get("headers"), dict):
        return sent | {"headers": dict.fromkeys(sent["headers"], HIDDEN)}
    is_variables = parent_key in ("dynamic_variables", "dynamic_variable_placeholders")
    return {
        key: HIDDEN if is_variables and key.startswith(SECRET_PREFIX) else _drop_unused_secrets(item, key)
        for key, item in sent.items()
    }


class _Secret(NamedTuple):
    place: Place
    purpose: tuple[str, ...]
    """What the value is for. A header's purpose is its tool, the scheme and host that it goes to, and its name."""
    value: str


def _find_secrets(sent: Json, place: Place = (), tool: Json = None) -> Iterator[_Secret]:
    if isinstance(sent, list):
        for number, item in enumerate(sent):
            yield from _find_secrets(item, (*place, number), tool)
    elif isinstance(sent, dict):
        for key, value in sent.items():
            if key == "request_headers" and isinstance(value, dict):
                origin = str(sent.get("url")).split("/")[:3]
                for name, text in value.items():
                    if isinstance(text, str):
                        yield _Secret((*place, key, name), (str(tool), *origin, name.lower()), text)
            elif key == "shareable_token" and isinstance(value, str):
                yield _Secret((*place, key), (key,), value)
            else:
                yield from _find_secrets(value, (*place, key), sent.get("name") if place[-2:-1] == ("tools",) else tool)


def hide_secrets(sent: JsonObject) -> JsonObject:
    hidden: JsonObject = with_values(sent, ((secret.place, HIDDEN) for secret in _find_secrets(sent)))
    return hidden


def restore_secrets(sent: JsonObject, before: JsonObject) -> JsonObject:
    """Replace each hidden value with the one that `before` holds for the same purpose, or refuse if it has none."""
    stored = {secret.purpose: secret.value for secret in _find_secrets(before)}
    hidden = [secret for secret in _find_secrets(sent) if secret.value == HIDDEN]
    for secret in hidden:
        if secret.purpose not in stored:
            refuse(pointer_to(*secret.place), "No value is stored under this name for this host. Enter it again.")
    restored: JsonObject = with_values(sent, ((secret.place, stored[secret.purpose]) for secret in hidden))
    return restored
