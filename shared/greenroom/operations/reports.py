"""A run with all its tests, for writing out."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from greenroom.core.errors import Conflict
from greenroom.operations.access import Caller, needs
from greenroom.operations.check import CheckAnswer
from greenroom.operations.dataset_results import DatasetResult, dataset_results
from greenroom.operations.paging import Paging
from greenroom.operations.results import Run, TestResult, find_run, page_of_tests, shown_run
from greenroom.store import runs, trial_ids
from greenroom.store.runs import StoredRun, StoredTrial


@dataclass(frozen=True, slots=True)
class Report:
    run: Run
    tests: list[TestResult]
    check: CheckAnswer | None = None
    datasets: Sequence[DatasetResult] = ()


async def finished_run(caller: Caller, run_id: str) -> StoredRun:
    run = await find_run(caller, caller.services.db, run_id)
    if run.is_probe:
        raise Conflict("is_probe", f"This run is a probe. Its findings are at GET /v1/runs/{run_id}/probe.")
    if run.finished_at is None:
        raise Conflict("run_active", f"The run has not ended. Wait for it with GET /v1/runs/{run_id}?wait=60.")
    return run


async def trials_of(caller: Caller, run: StoredRun, at_once: int = 1000) -> AsyncIterator[list[StoredTrial]]:
    """All of them, a few at a time, so that other requests are served in between."""
    first, last = trial_ids.span_of(run.id)
    while trials := await runs.list_trials(caller.services.db, first, last, limit=at_once):
        yield trials
        first = trials[-1].id + 1


async def _report(caller: Caller, run_id: str, check: CheckAnswer | None) -> Report:
    db, run = caller.services.db, await finished_run(caller, run_id)
    page = await page_of_tests(db, run, Paging(1000))
    tests = page.items
    while page.next_cursor:
        page = await page_of_tests(db, run, Paging(1000, page.next_cursor))
        tests += page.items
    return Report(shown_run(run), tests, check, [each for _, each in await dataset_results(db, run)])


@needs("data:read")
async def get_report(caller: Caller, run_id: str) -> Report:
    return await _report(caller, run_id, None)


@needs("runs:write")
async def report_of_check(caller: Caller, check: CheckAnswer) -> Report:
    return await _report(caller, check.run.id, check)
