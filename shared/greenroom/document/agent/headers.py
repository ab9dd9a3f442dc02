"""Keeps literal header values apart from the document, since they may be credentials. Reads show them as hidden."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, pointer_to
from greenroom.core.jsons import Json
from greenroom.core.origins import origin_of
from greenroom.core.redaction import HIDDEN
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.remote import HEADER_FIELDS
from greenroom.document.agent.template_references import servers_of
from greenroom.document.base.templates import split_template

_NO_LITERAL = re.compile(r"(?i)((bearer|basic|token) )?\s*")


@dataclass(frozen=True, slots=True)
class Header:
    place: Sequence[str | int]
    """The keys and indexes that lead to the value. The last is the header's name."""
    value: str
    origins: Sequence[str]
    owner: Sequence[str]
    """The server, or tool and step, that it belongs to, from widest to narrowest. This finds it again after an edit."""


def _is_literal(value: str) -> bool:
    """Return whether the value holds text to hide. `Bearer {{ secrets.CRM }}` does not, and is more useful shown."""
    parts = split_template(value)
    return len(parts) == 1 or not _NO_LITERAL.fullmatch("".join(parts[::2]))


def literal_headers(agent: Agent) -> Iterator[Header]:
    for place, server in servers_of(agent):
        for name, value in server.headers.items():
            if _is_literal(value):
                owner = [str(place[0]), getattr(server, "name", ""), server.url, name]
                yield Header([*place, "headers", name], value, [origin_of(server.url)], owner)
    if remote := agent.remote:
        for field in HEADER_FIELDS:
            for name, value in remote.headers_in(field).items():
                if _is_literal(value):
                    yield Header(["remote", field, name], value, remote.origins_for(field), ["remote", field, name])
    for t, tool in enumerate(agent.tools):
        for s, step in enumerate(tool.steps):
            headers = step.input.get("headers")
            if not isinstance(headers, dict):
                continue
            target = f"{step.action} {step.input.get('method')} {step.input.get('url')}"
            rest = hashlib.sha256(json.dumps(step.input | {"headers": None}, sort_keys=True).encode()).hexdigest()
            owner = [tool.name, step.id or "", target, rest[:16], f"{s} of {len(tool.steps)}"]
            origins = sorted(agent.origins_for(step))
            for name, value in headers.items():
                if isinstance(value, str) and _is_literal(value):
                    yield Header(("tools", t, "steps", s, "input", "headers", name), value, origins, [*owner, name])


def _name(header: Header) -> str:
    return str(header.place[-1]).lower()


class _Candidates:
    """The stored headers that a hidden one could stand for, narrowed by name and then by each part of `owner`."""

    def __init__(self, headers: Sequence[Header], level: int = 0) -> None:
        self.headers, self._level = headers, level

    def _part(self, header: Header) -> str | None:
        parts = (_name(header), *header.owner)
        return parts[self._level] if self._level < len(parts) else None

    @cached_property
    def _groups(self) -> dict[str | None, "_Candidates"]:
        groups = defaultdict(list)
        for header in self.headers:
            groups[self._part(header)].append(header)
        return {part: _Candidates(group, self._level + 1) for part, group in groups.items()}

    @cached_property
    def _all(self) -> "_Candidates":
        return _Candidates(self.headers if self._level else (), self._level + 1)

    @cached_property
    def values_by_origins(self) -> dict[tuple[str, ...], set[str]]:
        values = defaultdict(set)
        for header in self.headers:
            values[tuple(header.origins)].add(header.value)
        return dict(values)

    def nearest(self, header: Header) -> "_Candidates":
        part = self._part(header)
        return self if part is None else self._groups.get(part, self._all).nearest(header)


def _value_to_keep(header: Header, stored: _Candidates) -> str | Fault:
    if HIDDEN not in header.value:
        return header.value
    pointer = pointer_to(*header.place)
    if header.value != HIDDEN:
        return Fault(pointer, f"`{HIDDEN}` stands for a whole value. Write it alone, or enter the value again.")
    nearest = stored.nearest(header)
    if not nearest.headers:
        return Fault(pointer, f"No value is stored for this header, so `{HIDDEN}` has nothing to keep. Enter it.")
    values = nearest.values_by_origins.get(tuple(header.origins))
    if not values:
        was, now = (", ".join(each.origins) or "nowhere" for each in (nearest.headers[0], header))
        return Fault(pointer, f"The hidden value was entered for {was}, and would now go to {now}. Enter it again.")
    if len(values) > 1:
        return Fault(pointer, "Several stored values could be the hidden one. Enter it again.")
    return min(values)


def fill_hidden_values(headers: Sequence[Header], stored: Sequence[Header]) -> list[Header]:
    """Fill in each hidden value from `stored`. Raises BadInput if one is unknown or would go to a new origin."""
    candidates = _Candidates(stored)
    values = [_value_to_keep(header, candidates) for header in headers]
    if faults := list(islice((value for value in values if isinstance(value, Fault)), limits.FAULTS)):
        raise BadInput("invalid_document", faults)
    return [replace(header, value=str(value)) for header, value in zip(headers, values, strict=True)]


def values_differ(before: Sequence[Header], after: Sequence[Header]) -> bool:
    """Whether a header was added, removed or given another value. Moving or renaming its owner is no change."""
    if Counter((_name(h), h.value) for h in before) != Counter((_name(h), h.value) for h in after):
        return True
    candidates = _Candidates(before)
    return not all(any(h.value in each for each in candidates.nearest(h).values_by_origins.values()) for h in after)


def with_values(document: Json, values: Iterable[tuple[Sequence[str | int], Json]]) -> Json:
    """Copy the document with each value set at its place. Only the containers on the way to those places are copied."""
    inner = defaultdict(list)
    for place, value in values:
        if not place:
            return value
        inner[place[0]].append((place[1:], value))
    copy = document.copy()
    for part, below in inner.items():
        copy[part] = with_values(document.get(part) if isinstance(document, dict) else document[part], below)
    return copy
