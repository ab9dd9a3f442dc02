"""Literal header values. They are stored apart from the document, and every read shows them as hidden."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from greenroom.core.errors import BadInput, Fault, pointer_to
from greenroom.core.jsons import Json
from greenroom.core.origins import origin_of
from greenroom.core.redaction import HIDDEN
from greenroom.document.agent import Agent
from greenroom.document.templates import pieces
from greenroom.document.uses import servers_of

_NO_LITERAL = re.compile(r"(?i)((bearer|basic|token) )?\s*")


@dataclass(frozen=True, slots=True)
class Header:
    place: Sequence[str | int]
    """The keys and indexes that lead to the value. The last is the header's name."""
    value: str
    origins: Sequence[str]
    owner: Sequence[str]
    """What it belongs to, from the widest to the narrowest, for finding it again after an edit."""


def _is_literal(value: str) -> bool:
    """`Bearer {{ secrets.CRM }}` holds nothing to hide, and is more useful shown."""
    parts = pieces(value)
    return len(parts) == 1 or not _NO_LITERAL.fullmatch("".join(parts[::2]))


def literal_headers(agent: Agent) -> Iterator[Header]:
    for place, server in servers_of(agent):
        for name, value in server.headers.items():
            if _is_literal(value):
                owner = [str(place[0]), getattr(server, "name", ""), server.url]
                yield Header([*place, "headers", name], value, [origin_of(server.url)], owner)
    for t, tool in enumerate(agent.tools):
        for s, step in enumerate(tool.steps):
            headers = step.input.get("headers")
            for name, value in headers.items() if isinstance(headers, dict) else ():
                if isinstance(value, str) and _is_literal(value):
                    place = ("tools", t, "steps", s, "input", "headers", name)
                    target = f"{step.action} {step.input.get('method')} {step.input.get('url')}"
                    owner = [tool.name, step.id or "", target, f"{s} of {len(tool.steps)}"]
                    yield Header(place, value, sorted(agent.origins_for(step)), owner)


def _name(header: Header) -> str:
    return str(header.place[-1]).lower()


def _stored_value(header: Header, stored: Sequence[Header]) -> str | Fault:
    pointer = pointer_to(*header.place)
    named = [old for old in stored if _name(old) == _name(header)]
    for level, part in enumerate(header.owner):
        named = [old for old in named if old.owner[level : level + 1] == [part]] or named
    if not named:
        return Fault(pointer, f"No value is stored for this header, so `{HIDDEN}` has nothing to keep. Enter it.")
    values = {old.value for old in named if list(old.origins) == list(header.origins)}
    if not values:
        was, now = (", ".join(each.origins) or "nowhere" for each in (named[0], header))
        return Fault(pointer, f"The hidden value was entered for {was}, and would now go to {now}. Enter it again.")
    if len(values) > 1:
        return Fault(pointer, "Several stored values could be the hidden one. Enter it again.")
    return values.pop()


def with_hidden_kept(headers: Sequence[Header], stored: Sequence[Header]) -> list[Header]:
    """The headers with each hidden value taken from `stored`. BadInput where it would go somewhere new."""
    values = [_stored_value(header, stored) if header.value == HIDDEN else header.value for header in headers]
    if faults := [value for value in values if isinstance(value, Fault)]:
        raise BadInput("invalid_document", faults)
    return [replace(header, value=str(value)) for header, value in zip(headers, values, strict=True)]


def values_differ(before: Sequence[Header], after: Sequence[Header]) -> bool:
    """Whether a header was added, removed or given another value. Moving one is no change."""
    return sorted((_name(h), h.owner[0], h.value) for h in before) != sorted(
        (_name(h), h.owner[0], h.value) for h in after
    )


def with_value(document: Json, place: Sequence[str | int], value: Json) -> Json:
    """A copy that shares everything but the way to `place`."""
    if not place:
        return value
    copy = document.copy()
    copy[place[0]] = with_value(document[place[0]], place[1:], value)
    return copy
