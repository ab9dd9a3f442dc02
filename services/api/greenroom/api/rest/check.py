"""The one call that a pipeline makes. curl exits 0 on it only for a pass."""

from typing import Annotated

from fastapi import Header, Request, Response

from greenroom.api.contract.marks import SPENDS, Gives, Takes
from greenroom.api.inputs import RawBody, Who
from greenroom.api.problems import PROBLEM, problem
from greenroom.api.reports.formats import written_as
from greenroom.api.rest.runs import Wait
from greenroom.api.routing import Routes, answer, while_connected
from greenroom.document.document import Document
from greenroom.operations.releases import check, reports
from greenroom.operations.releases.check import CheckAnswer, CheckOptions

route = Routes("runs")

_FORMATS = {
    "text/plain": "text",
    "text/markdown": "markdown",
    "application/xml": "junit",
    "text/xml": "junit",
    "application/json": None,
}
Checked = Annotated[
    Response,
    Gives(CheckAnswer),
    Gives("CheckRefusal", PROBLEM, 422),
    Gives("CheckProblem", PROBLEM, 424),
    Gives(None, status=408, headers=("Retry-After",)),
    *(Gives(str, media, status) for media, report in _FORMATS.items() if report for status in (200, 422, 424)),
    SPENDS,
]


def _format_wanted(accept: str) -> str | None:
    kinds = (kind.partition(";")[0].strip().lower() for kind in accept.split(","))
    return next((_FORMATS[kind] for kind in kinds if kind in _FORMATS), None)


def _outcome(checked: CheckAnswer) -> tuple[int, str, str]:
    run = checked.run
    if checked.passed:
        return 200, "passed", ""
    if (compared := run.regression) and not run.tests.failed:
        if compared.result == "worse" and run.status == "failed":
            return 422, "worse", compared.summary
        if compared.result == "inconclusive" and run.status == "could_not_run" and run.tests.passed == run.tests.total:
            return 424, "inconclusive", compared.summary
    if run.status == "failed":
        return 422, "tests_failed", f"{run.tests.failed} of {run.tests.total} tests failed."
    if run.status == "passed":
        return 422, "tests_failed", f"This run passed, but the gate is shut. {checked.gate.reason}"
    return 424, run.status, f"The run has no verdict. {run.reason}"


@route("POST /v1/agents/{agent}/check", check.check)
async def run_check(
    request: Request,
    caller: Who,
    agent: str,
    document: Annotated[RawBody, Takes(Document)],
    wait: Wait = 50,
    publish: bool = False,
    overwrite: bool = False,
    fail_fast: bool = False,
    stop_early: bool = False,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Checked:
    options = CheckOptions(wait, publish, overwrite, fail_fast, idempotency_key, stop_early)
    checked = await while_connected(request, check.check(caller, agent, document, options))
    if checked is None:
        # Empty, since curl prints the body of every try.
        return Response(status_code=408, headers={"Retry-After": "1"})
    status, code, detail = _outcome(checked)
    if wanted := _format_wanted(request.headers.get("accept", "")):
        return await written_as(wanted, await reports.report_of_check(caller, checked), status)
    return answer(checked) if checked.passed else problem(status, code, detail, vars(checked))
