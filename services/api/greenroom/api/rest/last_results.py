"""How the draft's tests, and a dataset's cases, last did."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from greenroom.api.inputs import Paged, Who
from greenroom.api.routing import Routes
from greenroom.core.errors import NotFound
from greenroom.operations import case_results, draft_tests
from greenroom.operations.case_results import CaseResults
from greenroom.operations.draft_tests import LastResult
from greenroom.operations.paging import Page
from greenroom.verdicts.status import Status

route = Routes("runs")


@dataclass(frozen=True)
class DraftTest:
    name: str
    last: LastResult | None
    """Null where no recent run played it."""


@route("GET /v1/agents/{agent}/last_results", draft_tests.last_results)
async def list_last_results(
    caller: Who, agent: str, paging: Paged, folder: str = "", search: str = ""
) -> Page[DraftTest]:
    tests = (await draft_tests.list_tests(caller, agent, folder, search, paging)).tests
    names = [test.name for test in tests.items]
    last = await draft_tests.last_results(caller, agent, names)
    return Page([DraftTest(name, last.get(name)) for name in names], tests.next_cursor)


@route("GET /v1/agents/{agent}/datasets/{dataset}/results", case_results.case_results)
async def get_case_results(
    caller: Who,
    agent: str,
    dataset: str,
    paging: Paged,
    run: Annotated[str | None, Query(description="A run's id. By default, the latest to play the dataset")] = None,
    status: Status | None = None,
) -> CaseResults:
    if run is None:
        if not (latest := await case_results.latest_runs(caller, agent, dataset, 1)):
            raise NotFound(f"No run has played `{dataset}` on `{agent}`.")
        run = latest[0].id
    return await case_results.case_results(caller, agent, dataset, run, paging, status)
