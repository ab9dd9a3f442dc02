"""How flaky an agent's tests are."""

from typing import Annotated

from fastapi import Query

from greenroom.api.inputs import Paged, Who
from greenroom.api.routing import Routes
from greenroom.operations.results import flakiness
from greenroom.operations.results.flakiness import Flakiness

route = Routes("runs")


@route("GET /v1/agents/{agent}/flakiness", flakiness.get_flakiness)
async def get_flakiness(
    caller: Who,
    agent: str,
    paging: Paged,
    ref: Annotated[str, Query(description="`draft`, a release, a tag or a content hash")] = "draft",
) -> Flakiness:
    return await flakiness.get_flakiness(caller, agent, ref, paging)
