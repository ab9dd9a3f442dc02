"""Keeping runs."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.results import retention
from greenroom.operations.results.retention import Keeping
from greenroom.operations.results.run_results import Run

route = Routes("runs")


@route("PUT /v1/runs/{run_id}/kept", retention.set_kept)
async def set_run_kept(caller: Who, run_id: str, keeping: Annotated[Keeping, body(Keeping)]) -> Run:
    return await retention.set_kept(caller, run_id, keeping)
