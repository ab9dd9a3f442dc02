"""A trial's output."""

from typing import Annotated

from fastapi import Query

from greenroom.api.inputs import Who
from greenroom.api.routing import Routes
from greenroom.operations.results import outputs
from greenroom.operations.results.outputs import Selection

route = Routes("runs")


@route("GET /v1/trials/{trial_id}/output", outputs.query_output)
async def query_trial_output(
    caller: Who, trial_id: str, path: Annotated[str, Query(description="RFC 9535 JSONPath")] = "$"
) -> Selection:
    return await outputs.query_output(caller, trial_id, path)
