"""Which trials a run will play, and what it can mean for the gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NoReturn

from pydantic import Field

from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, did_you_mean
from greenroom.core.jsons import JsonObject
from greenroom.document.base import Label, Strict
from greenroom.document.tests import Test
from greenroom.store.runs import PlannedTest
from greenroom.verdicts.status import passes_needed


class RunRequest(Strict):
    not_built: ClassVar = ("dataset",)

    only: list[Label] | None = Field(None, min_length=1, max_length=limits.TESTS)
    """Names of tests."""
    folder: Label | None = None
    """With the folders under it."""
    repeat: int | None = Field(None, ge=1, le=limits.REPEATS)
    """In place of each test's own."""
    release: Label | int | None = None
    """That release's agent plays the draft's tests."""
    document: JsonObject | None = None
    """Stands in for the draft, and is not saved as the draft."""
    fail_fast: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    tests: list[PlannedTest]
    is_full: bool
    """Every test, at least as often as it asks."""


def _refuse(pointer: str, message: str, code: str = "no_tests_selected") -> NoReturn:
    raise BadInput(code, [Fault(pointer, message)])


def _in_folder(test: Test, folder: str) -> bool:
    return test.folder is not None and f"{test.folder.strip('/')}/".startswith(f"{folder.strip('/')}/")


def _selected(tests: Sequence[Test], request: RunRequest) -> list[tuple[int, Test]]:
    if not tests:
        _refuse("/tests", "The document has no tests, and a run of none could prove nothing.")
    chosen = list(enumerate(tests))
    if request.only is not None:
        names, wanted = {test.name for test in tests}, set(request.only)
        if unknown := [(n, name) for n, name in enumerate(request.only) if name not in names][:10]:
            faults = (
                Fault(f"/only/{n}", f"There is no test `{name}`.{did_you_mean(name, names)}") for n, name in unknown
            )
            raise BadInput("no_tests_selected", faults)
        chosen = [(number, test) for number, test in chosen if test.name in wanted]
    if request.folder is not None:
        chosen = [(number, test) for number, test in chosen if _in_folder(test, request.folder)]
        if not chosen:
            hint = did_you_mean(request.folder, {test.folder for test in tests if test.folder})
            _refuse(
                "/folder", f"No {'selected ' if request.only else ''}test is in the folder `{request.folder}`.{hint}"
            )
    return chosen


def plan_run(tests: Sequence[Test], request: RunRequest) -> Plan:
    planned = []
    is_full = True
    for number, test in _selected(tests, request):
        repeat = request.repeat or test.repeat
        is_full &= repeat >= test.repeat
        planned.append(PlannedTest(number, test.name, repeat, passes_needed(repeat, test.min_pass_rate)))
    if (trials := sum(test.planned for test in planned)) > limits.TRIALS:
        _refuse("", f"This run would have {trials:,} trials. The limit is {limits.TRIALS:,}.", "too_many_trials")
    return Plan(planned, is_full and len(planned) == len(tests))
