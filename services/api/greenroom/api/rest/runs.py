"""Runs, their tests and their trials."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from greenroom.api.contract.marks import SPENDS, Gives
from greenroom.api.inputs import IfMatch, Paged, Who, body
from greenroom.api.reports.formats import written_as
from greenroom.api.rest.agents import Saved, saved
from greenroom.api.routing import Routes, while_connected
from greenroom.operations.base.paging import Page
from greenroom.operations.releases import reports
from greenroom.operations.results import datasets, exports, run_results, run_summary, trial_results
from greenroom.operations.results.datasets import DatasetResult
from greenroom.operations.results.run_results import Run
from greenroom.operations.results.run_summary import Order, Reason, TestFilters, TrendPoint
from greenroom.operations.results.test_results import TestResult
from greenroom.operations.results.trial_results import TrialDetail, TrialSummary
from greenroom.operations.runs import offered_mocks, runs
from greenroom.operations.runs.planning import RunRequest
from greenroom.verdicts.status import Status

route = Routes("runs")

Wait = Annotated[
    float, Query(ge=0, le=3600, description="Seconds to wait for the run to end, and briefly for its grouping")
]


@route("POST /v1/agents/{agent}/runs", runs.start_run, 202)
async def start_run(
    caller: Who, agent: str, request: Annotated[RunRequest, body(RunRequest)]
) -> Annotated[Run, SPENDS]:
    return await runs.start_run(caller, agent, request)


@route("GET /v1/agents/{agent}/runs", run_results.list_runs)
async def list_runs(caller: Who, agent: str, paging: Paged) -> Page[Run]:
    return await run_results.list_runs(caller, agent, paging)


@route("GET /v1/agents/{agent}/trend", run_summary.get_trend)
async def get_trend(caller: Who, agent: str, paging: Paged) -> Page[TrendPoint]:
    return await run_summary.get_trend(caller, agent, paging)


@route("GET /v1/runs/{run_id}", run_results.get_run)
async def get_run(request: Request, caller: Who, run_id: str, wait: Wait = 0) -> Run:
    reading = run_results.get_run(caller, run_id, wait)
    return await (while_connected(request, reading) if wait else reading)


@route("POST /v1/runs/{run_id}/cancel", runs.cancel_run)
async def cancel_run(caller: Who, run_id: str) -> Run:
    return await runs.cancel_run(caller, run_id)


@route("POST /v1/runs/{run_id}/retry", runs.retry_run, 202)
async def retry_run(caller: Who, run_id: str) -> Annotated[Run, SPENDS]:
    return await runs.retry_run(caller, run_id)


@route("GET /v1/runs/{run_id}/tests", run_summary.find_tests)
async def list_run_tests(
    caller: Who,
    run_id: str,
    paging: Paged,
    status: Status | None = None,
    search: Annotated[str | None, Query(description="Plain text in the name, in any letter case")] = None,
    dataset: str | None = None,
    reason: Annotated[str | None, Query(description="The `title` of one of the run's reasons")] = None,
    order: Order = "suite",
) -> Page[TestResult]:
    return await run_summary.find_tests(caller, run_id, TestFilters(status, search, dataset, reason, order), paging)


@route("GET /v1/runs/{run_id}/reasons", run_summary.list_reasons)
async def list_run_reasons(caller: Who, run_id: str, paging: Paged) -> Page[Reason]:
    return await run_summary.list_reasons(caller, run_id, paging)


@route("GET /v1/runs/{run_id}/datasets", datasets.list_datasets)
async def list_run_datasets(caller: Who, run_id: str, paging: Paged) -> Page[DatasetResult]:
    return await datasets.list_datasets(caller, run_id, paging)


@route("GET /v1/runs/{run_id}/trials", trial_results.list_trials)
async def list_trials(
    caller: Who,
    run_id: str,
    paging: Paged,
    test: str | None = None,
    status: Literal[Status, ""] | None = None,
    side: trial_results.Side = "own",
) -> Page[TrialSummary]:
    return await trial_results.list_trials(caller, run_id, paging, test or None, status or None, side)


@route("GET /v1/trials/{trial_id}", trial_results.get_trial)
async def get_trial(caller: Who, trial_id: str) -> TrialDetail:
    return await trial_results.get_trial(caller, trial_id)


@route("POST /v1/trials/{trial_id}/mock", offered_mocks.add_offered_mock)
async def add_offered_mock(caller: Who, trial_id: str, if_match: IfMatch) -> Saved:
    return saved(await offered_mocks.add_offered_mock(caller, trial_id, if_match))


@route("GET /v1/runs/{run_id}/report", reports.get_report)
async def get_report(
    caller: Who, run_id: str, format: Literal["junit", "markdown", "text", "csv"] = "junit"
) -> Annotated[
    Response, *(Gives(str, media) for media in ("application/xml", "text/plain", "text/markdown", "text/csv"))
]:
    if format == "csv":
        return StreamingResponse(await exports.export_results(caller, run_id), media_type="text/csv")
    return await written_as(format, await reports.get_report(caller, run_id))
