"""These routes read results across runs: trends, comparisons, flakiness and each test's last result."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from greenroom.api.access import scope_of
from greenroom.api.inputs import CurrentCaller, Paged, comma_separated
from greenroom.api.routing import ApiRoute
from greenroom.core.errors import NotFound
from greenroom.operations.base.paging import Page
from greenroom.operations.results import cases, comparisons, flakiness, last_results, run_summary
from greenroom.operations.results.cases import CaseResults
from greenroom.operations.results.comparisons import Comparison, Filters
from greenroom.operations.results.flakiness import Flakiness
from greenroom.operations.results.last_results import LastResult
from greenroom.operations.results.run_summary import TrendPoint
from greenroom.verdicts.changes import Change
from greenroom.verdicts.status import Status

router = APIRouter(tags=["runs"], route_class=ApiRoute)


@dataclass(frozen=True)
class DraftTest:
    name: str
    last: LastResult | None
    """Null where no recent run played it."""


@router.get("/v1/agents/{agent}/trend", dependencies=[scope_of(run_summary.get_trend)])
async def get_trend(caller: CurrentCaller, agent: str, paging: Paged) -> Page[TrendPoint]:
    return await run_summary.get_trend(caller, agent, paging)


@router.get("/v1/comparisons", dependencies=[scope_of(comparisons.compare_runs)])
async def compare_runs(
    caller: CurrentCaller,
    runs: Annotated[list[str], Query(description="Ids, repeated or with commas between them, the baseline first")],
    paging: Paged,
    change: Change | None = None,
    evaluation: str | None = None,
    dataset: str | None = None,
    test: str | None = None,
) -> Comparison:
    return await comparisons.compare_runs(
        caller, comma_separated(runs), Filters(change, evaluation, dataset, test), paging
    )


@router.get("/v1/agents/{agent}/flakiness", dependencies=[scope_of(flakiness.get_flakiness)])
async def get_flakiness(
    caller: CurrentCaller,
    agent: str,
    paging: Paged,
    ref: Annotated[str, Query(description="`draft`, a release, a tag or a content hash")] = "draft",
) -> Flakiness:
    return await flakiness.get_flakiness(caller, agent, ref, paging)


@router.get("/v1/agents/{agent}/last_results", dependencies=[scope_of(last_results.last_results)])
async def list_last_results(
    caller: CurrentCaller, agent: str, paging: Paged, folder: str = "", search: str = ""
) -> Page[DraftTest]:
    tests = (await last_results.list_tests(caller, agent, folder, search, paging)).tests
    names = [test.name for test in tests.items]
    last = await last_results.last_results(caller, agent, names)
    return Page([DraftTest(name, last.get(name)) for name in names], tests.next_cursor)


@router.get("/v1/agents/{agent}/datasets/{dataset}/results", dependencies=[scope_of(cases.case_results)])
async def get_case_results(
    caller: CurrentCaller,
    agent: str,
    dataset: str,
    paging: Paged,
    run: Annotated[str | None, Query(description="A run's id. By default, the latest to play the dataset")] = None,
    status: Status | None = None,
) -> CaseResults:
    if run is None:
        if not (latest := await cases.latest_runs(caller, agent, dataset, 1)):
            raise NotFound(f"No run has played `{dataset}` on `{agent}`.")
        run = latest[0].id
    return await cases.case_results(caller, agent, dataset, run, paging, status)
