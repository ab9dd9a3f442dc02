"""Library tests meet an agent: copied into its draft, or played on it as they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from greenroom.core import limits
from greenroom.core.errors import BadInput, Conflict, Fault
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.document.base.strict import Label, Strict
from greenroom.document.snapshots.snapshot import canonical
from greenroom.operations.agents.agents import draft_of, find
from greenroom.operations.agents.content import posted_content
from greenroom.operations.agents.drafts import edit_draft, read_snapshot
from greenroom.operations.agents.refs import by_ref
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.library.library import copies
from greenroom.operations.results.run_results import Run
from greenroom.operations.runs.planning import RunRequest
from greenroom.operations.runs.runs import launch, prepare_run

OnClash = Literal["refuse", "replace", "rename"]


class Selection(Strict):
    test_ids: list[Label] = Field(default_factory=list, max_length=limits.TESTS)
    folder_id: Label | None = None
    """With the folders under it. `root` is the whole library."""

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if not self.test_ids and self.folder_id is None:
            raise ValueError("Give `test_ids`, `folder_id` or both")
        return self


class AttachRequest(Selection):
    on_clash: OnClash = "refuse"
    """What to do where the draft has a different test of the same name."""


class BatchRequest(Selection):
    release: Label | int | None = None
    """Any ref. By default the draft plays."""
    repeat: int | None = Field(None, ge=1, le=limits.REPEATS)
    fail_fast: bool = False


@dataclass(frozen=True)
class Copy:
    name: str
    """In the draft."""
    outcome: Literal["added", "unchanged", "replaced", "renamed"]


@dataclass(frozen=True)
class Attached:
    content_hash: str | None
    tests: list[Copy]


def _merge(held: list[JsonObject], incoming: Sequence[JsonObject], on_clash: OnClash) -> list[Copy]:
    """Put the tests into `held`. One of `incoming` never replaces another."""
    places = {test["name"]: place for place, test in enumerate(held)}
    taken = {*places, *(test["name"] for test in incoming)}
    numbers: dict[str, int] = {}
    done: dict[str, Copy] = {}
    clashes = []
    for test in incoming:
        name = test["name"]
        if name not in places:
            places[name], done[name] = len(held), Copy(name, "added")
            held.append(test)
        elif name not in done and canonical(held[places[name]]) == canonical(test):
            done[name] = Copy(name, "unchanged")
        elif name not in done and on_clash == "replace":
            held[places[name]], done[name] = test, Copy(name, "replaced")
        elif on_clash == "rename":
            stem = name[:190]
            while name in taken:
                numbers[stem] = numbers.get(stem, 1) + 1
                name = f"{stem} ({numbers[stem]})"
            taken.add(name)
            done[name] = Copy(name, "renamed")
            held.append(test | {"name": name})
        else:
            clashes.append(name)
    if clashes:
        detail = (
            f"The draft would have two tests named `{clashes[0]}`, so nothing was copied. Set `on_clash` to `rename` "
            "to keep both, or to `replace` to overwrite a test that the draft already has."
        )
        raise Conflict("name_taken", detail, names=clashes[: limits.FAULTS])
    return list(done.values())


async def _selected(caller: Caller, selection: Selection) -> list[JsonObject]:
    if tests := await copies(caller, caller.services.db, selection.test_ids, selection.folder_id):
        return tests
    raise BadInput("no_tests_selected", [Fault("/folder_id", "The folder holds no tests.")])


@needs("data:write")
async def copy_to_draft(
    caller: Caller, name: str, tests: Sequence[JsonObject], on_clash: OnClash, if_match: Sequence[str] | None = None
) -> Attached:
    made: list[Copy] = []

    def change(document: JsonObject) -> str:
        made[:] = _merge(document.setdefault("tests", []), tests, on_clash)
        return ""

    return Attached((await edit_draft(caller, name, Parsed.of(tests), change, if_match)).content_hash, made)


@needs("data:write")
async def attach(caller: Caller, name: str, request: AttachRequest, if_match: Sequence[str] | None = None) -> Attached:
    return await copy_to_draft(caller, name, await _selected(caller, request), request.on_clash, if_match)


@contextmanager
def _naming_tests(tests: Sequence[JsonObject]) -> Iterator[None]:
    """The caller sent ids, so a test's place in the batch tells them nothing."""

    def named(fault: Fault) -> Fault:
        match fault.pointer.split("/"):
            case ["", "tests", number, *_]:
                return Fault(fault.pointer, f"In the test `{tests[int(number)]['name']}`: {fault.message}")
        return fault

    try:
        yield
    except BadInput as error:
        raise BadInput(error.code, map(named, error.faults)) from None


@needs("runs:write")
async def run_batch(caller: Caller, name: str, request: BatchRequest) -> Run:
    """The run neither opens nor shuts a gate. Tests that share a name are numbered."""
    db = caller.services.db
    agent = await find(caller, db, name)
    tests: list[JsonObject] = []
    _merge(tests, await _selected(caller, request), "rename")
    player = draft_of(agent) if request.release is None else (await by_ref(db, agent, str(request.release))).snapshot
    draft = (await read_snapshot(caller, draft_of(agent))).value
    document = {key: value for key, value in draft.items() if key not in ("datasets", "gate")} | {"tests": tests}
    options = RunRequest(release=request.release, repeat=request.repeat, fail_fast=request.fail_fast)
    with _naming_tests(tests):
        ready = await prepare_run(caller, await posted_content(caller, agent, Parsed.of(document)), options, player)
    return await launch(caller, name, ready)
