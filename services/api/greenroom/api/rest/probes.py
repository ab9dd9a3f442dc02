"""Probes, and what they found."""

from typing import Annotated

from greenroom.api.contract.marks import SPENDS, Fails
from greenroom.api.inputs import Paged, Who, body
from greenroom.api.routing import Routes
from greenroom.operations.base.paging import Page
from greenroom.operations.results.run_results import Run
from greenroom.operations.runs import probes
from greenroom.operations.runs.probe_findings import Findings
from greenroom.operations.runs.probes import ProbeRequest

route = Routes("runs")


@route("POST /v1/agents/{agent}/probes", probes.start_probe, 202)
async def start_probe(
    caller: Who, agent: str, request: Annotated[ProbeRequest, body(ProbeRequest)]
) -> Annotated[Run, SPENDS]:
    return await probes.start_probe(caller, agent, request)


@route("GET /v1/agents/{agent}/probes", probes.list_probes)
async def list_probes(caller: Who, agent: str, paging: Paged) -> Page[Run]:
    return await probes.list_probes(caller, agent, paging)


@route("GET /v1/runs/{run_id}/probe", probes.get_findings)
async def get_probe(caller: Who, run_id: str) -> Annotated[Findings, Fails((409,))]:
    return await probes.get_findings(caller, run_id)
