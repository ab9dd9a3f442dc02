"""Finding what matters in a large run, and how an agent's runs have gone."""

from dataclasses import dataclass
from heapq import nsmallest
from typing import Literal

from greenroom.operations.agents.agents import find
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.results import test_results
from greenroom.operations.results.run_results import Run, find_run, shown_run
from greenroom.operations.results.test_results import TestResult
from greenroom.store.base import trial_ids
from greenroom.store.results import run_summary
from greenroom.store.runs import runs
from greenroom.verdicts.status import Status, Tally

LATENCY_SAMPLE = 1000

Order = Literal["suite", "failures_first"]
WORST_FIRST: tuple[Status, ...] = (
    *("failed", "could_not_run", "out_of_budget", "running"),
    *("passed", "queued", "cancelled", "skipped"),
)


@dataclass(frozen=True)
class TestFilters:
    status: Status | None = None
    search: str | None = None
    """Plain text in the name, in any letter case."""
    dataset: str | None = None
    reason: str | None = None
    """The title of one of the run's reasons."""
    order: Order = "suite"


@dataclass(frozen=True)
class Reason:
    """The trials, of any test, that did not pass for the same reason."""

    title: str
    status: Status
    trials: int
    tests: int
    trial_id: str
    """The first of them."""


@dataclass(frozen=True)
class TrendPoint:
    run: Run
    pass_rate: float | None
    """Passed trials over planned. None until the run ends, and where none was judged."""
    latency: float | None
    """The median seconds of a judged trial, among the run's first 1,000 trials."""


def _rank(tally: Tally) -> int:
    """Among tests of one status, those with a failed trial come first."""
    return 2 * WORST_FIRST.index(tally.status) + (not tally.failed)


@needs("data:read")
async def find_tests(caller: Caller, run_id: str, filters: TestFilters, paging: Paging) -> Page[TestResult]:
    if filters == TestFilters():
        return await test_results.list_tests(caller, run_id, paging)
    db = caller.services.db
    run = await find_run(caller, db, run_id)
    found = await run_summary.positions_by_tally(
        db, run, search=filters.search, dataset=filters.dataset, title=filters.reason
    )
    places: dict[int, int] = {}
    for tally, positions in found.items():
        if filters.status in (None, tally.status):
            first = _rank(tally) << 16 if filters.order == "failures_first" else 0
            places |= {first + position: position for position in positions}
    after = paging.after
    shown = nsmallest(paging.fetch, (place for place in places if place > after))
    trials = await runs.trials_of_tests(db, run.id, [places[place] for place in shown])
    tests = dict(await test_results.results_of_tests(db, run, trials))
    return paging.page([(place, tests[places[place]]) for place in shown if places[place] in tests])


@needs("data:read")
async def list_reasons(caller: Caller, run_id: str, paging: Paging) -> Page[Reason]:
    """Failures first, and then the commonest."""
    db, start = caller.services.db, paging.after + 1
    run = await find_run(caller, db, run_id)
    reasons = [
        Reason(each.title, each.status, each.trials, each.tests, trial_ids.public_id(run.public_id, each.first_trial))
        for each in await run_summary.reasons(db, run, start, paging.fetch)
    ]
    return paging.page(list(enumerate(reasons, start)))


def _point(run: Run, latency: float | None) -> TrendPoint:
    judged = run.trials.passed + run.trials.failed
    if not (run.finished_at and judged):
        return TrendPoint(run, None, latency)
    if run.saved and run.saved.trials and run.pass_all_k:
        # Failing tests stop soonest, so a share of the played trials would flatter the agent.
        return TrendPoint(run, run.pass_all_k["1"] * judged / (run.trials.total - run.saved.trials), latency)
    return TrendPoint(run, run.trials.passed / run.trials.total, latency)


@needs("data:read")
async def get_trend(caller: Caller, name: str, paging: Paging) -> Page[TrendPoint]:
    """An agent's runs, the newest first, each with its pass rate and latency."""
    db = caller.services.db
    found = await runs.list_runs(db, (await find(caller, db, name)).id, paging.before, paging.fetch)
    latencies = await run_summary.median_seconds(db, [run.id for run in found], LATENCY_SAMPLE)
    return paging.page([(run.id, _point(shown_run(run, caller), latencies[run.id])) for run in found])
