"""Putting a new translation into a draft that may have been edited natively since the last one.

A translation is `{"fields": by key, "tools": by name, "tests": by library id}`. A part whose translation has not
changed is left as the draft has it. One that has changed on both sides is refused.
"""

from collections.abc import Container
from dataclasses import dataclass

from greenroom.api.convai.wire import at, refuse
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.snapshots.snapshot import canonical

NOTHING: JsonObject = {"fields": {}, "tools": {}, "tests": {}}


@dataclass(frozen=True, slots=True)
class Held:
    """An agent's draft."""

    agent: str
    shown: JsonObject
    revealed: JsonObject
    """With its header values, only to compare. What is kept stays hidden, so that it cannot be sent somewhere new."""


def by_name(entries: Json) -> JsonObject:
    return {entry["name"]: entry for entry in entries}


def alike(one: Json, other: Json) -> bool:
    return canonical(one) == canonical(other)


def _urls(tool: JsonObject) -> list[Json]:
    return [at(step, "input", "url") for step in tool.get("steps", ())]


def _merged(draft: Held, kind: str, old: JsonObject, new: JsonObject, insisted: Container[str]) -> JsonObject:
    if kind == "field":
        shown, current = dict(draft.shown), draft.revealed
    else:
        shown, current = (by_name(each.get(f"{kind}s", ())) for each in (draft.shown, draft.revealed))
    for key in old | new:
        was, wanted, now = old.get(key), new.get(key), current.get(key)
        own = {}
        if kind == "tool" and now and "real_in_tests" in now and (not wanted or _urls(now) == _urls(wanted)):
            # ElevenLabs has no such field, so it is the draft's. It was given for one address, and follows to no other.
            own, now = {"real_in_tests": now["real_in_tests"]}, {k: v for k, v in now.items() if k != "real_in_tests"}
        if alike(was, wanted) and key not in insisted:
            continue
        if not alike(now, was) and not alike(now, wanted):
            message = (
                f"The {kind} `{key}` in the draft of `{draft.agent}` was edited through Greenroom's own API, and "
                "differs from this one. Make the two agree, or undo that edit."
            )
            refuse("", message, "edited_natively")
        if wanted is None:
            shown.pop(key, None)
        else:
            shown[key] = wanted | own if own else wanted
    return shown


def merged(
    draft: Held, old: JsonObject, new: JsonObject, fields: Container[str] = (), tests: Container[str] = ()
) -> JsonObject:
    """The document. The `fields` and `tests` named must come out as `new` has them, even if they have not changed."""
    was, wanted = by_name(old["tests"].values()), by_name(new["tests"].values())
    return _merged(draft, "field", old["fields"], new["fields"], fields) | {
        "tools": [*_merged(draft, "tool", old["tools"], new["tools"], ()).values()],
        "tests": [*_merged(draft, "test", was, wanted, tests).values()],
    }
