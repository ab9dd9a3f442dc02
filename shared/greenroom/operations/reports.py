"""A run with all its tests, for writing out."""

from dataclasses import dataclass

from greenroom.core.errors import Conflict
from greenroom.operations.access import Caller, needs
from greenroom.operations.check import CheckAnswer
from greenroom.operations.paging import Paging
from greenroom.operations.results import Run, TestResult, find_run, page_of_tests, shown_run


@dataclass(frozen=True, slots=True)
class Report:
    run: Run
    tests: list[TestResult]
    check: CheckAnswer | None = None


async def _report(caller: Caller, run_id: str, check: CheckAnswer | None) -> Report:
    db = caller.services.db
    run = await find_run(caller, db, run_id)
    if run.finished_at is None:
        raise Conflict("run_active", f"The run has not ended. Wait for it with GET /v1/runs/{run_id}?wait=60.")
    page = await page_of_tests(db, run, Paging(1000))
    tests = page.items
    while page.next_cursor:
        page = await page_of_tests(db, run, Paging(1000, page.next_cursor))
        tests += page.items
    return Report(shown_run(run), tests, check)


@needs("data:read")
async def get_report(caller: Caller, run_id: str) -> Report:
    return await _report(caller, run_id, None)


@needs("runs:write")
async def report_of_check(caller: Caller, check: CheckAnswer) -> Report:
    return await _report(caller, check.run.id, check)
