"""How the draft's tests, and a dataset's cases, last did."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from greenroom.api.inputs import Paged, Who
from greenroom.api.routing import Routes
from greenroom.core.errors import NotFound
from greenroom.operations.base.paging import Page
from greenroom.operations.results import cases, last_results
from greenroom.operations.results.cases import CaseResults
from greenroom.operations.results.last_results import LastResult
from greenroom.verdicts.status import Status

route = Routes("runs")


@dataclass(frozen=True)
class DraftTest:
    name: str
    last: LastResult | None
    """Null where no recent run played it."""


@route("GET /v1/agents/{agent}/last_results", last_results.last_results)
async def list_last_results(
    caller: Who, agent: str, paging: Paged, folder: str = "", search: str = ""
) -> Page[DraftTest]:
    tests = (await last_results.list_tests(caller, agent, folder, search, paging)).tests
    names = [test.name for test in tests.items]
    last = await last_results.last_results(caller, agent, names)
    return Page([DraftTest(name, last.get(name)) for name in names], tests.next_cursor)


@route("GET /v1/agents/{agent}/datasets/{dataset}/results", cases.case_results)
async def get_case_results(
    caller: Who,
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
