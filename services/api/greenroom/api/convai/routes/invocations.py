"""Running tests, and the invocations that this makes."""

from typing import Annotated

from fastapi import Query, Response

from greenroom.api.convai import invocations, starting
from greenroom.api.convai.routing import Paged, convai_routes, more_of
from greenroom.api.convai.run_requests import Naming, NoBranch, Resubmission, RunTests
from greenroom.api.inputs import Who, body
from greenroom.core.jsons import JsonObject
from greenroom.store.elevenlabs.invocations import Filters

route = convai_routes()

UnixTime = Annotated[int | None, Query(ge=0, lt=2**62)]


def _json(written: bytes) -> Response:
    return Response(written, media_type="application/json")


@route("POST /v1/convai/agents/{agent_id}/run-tests", starting.run_tests)
async def run_tests(caller: Who, agent_id: str, request: Annotated[RunTests, body(RunTests)]) -> Response:
    return _json(await invocations.get_invocation(caller, await starting.run_tests(caller, agent_id, request)))


@route("GET /v1/convai/test-invocations", invocations.list_invocations)
async def list_invocations(
    caller: Who,
    paging: Paged,
    *,
    agent_id: str | None = None,
    test_id: str | None = None,
    version_id: str | None = None,
    search: str | None = None,
    start_time: UnixTime = None,
    end_time: UnixTime = None,
    branch_id: Annotated[NoBranch, Query()] = None,
) -> JsonObject:
    filters = Filters(agent_id, test_id, version_id, search, start_time, end_time)
    page = await invocations.list_invocations(caller, filters, paging)
    return {"results": page.items} | more_of(page)


@route("GET /v1/convai/test-invocations/{invocation_id}", invocations.get_invocation)
async def get_invocation(caller: Who, invocation_id: str) -> Response:
    return _json(await invocations.get_invocation(caller, invocation_id))


@route("PATCH /v1/convai/test-invocations/{invocation_id}", invocations.rename_invocation)
async def rename_invocation(caller: Who, invocation_id: str, naming: Annotated[Naming, body(Naming)]) -> Response:
    if "name" not in naming.model_fields_set:
        return _json(await invocations.get_invocation(caller, invocation_id))
    return _json(await invocations.rename_invocation(caller, invocation_id, naming.name))


@route("POST /v1/convai/test-invocations/{invocation_id}/resubmit", starting.resubmit)
async def resubmit(caller: Who, invocation_id: str, request: Annotated[Resubmission, body(Resubmission)]) -> JsonObject:
    await starting.resubmit(caller, invocation_id, request)
    return {}


@route("POST /v1/convai/test-invocations/{invocation_id}/cancel", invocations.cancel_invocation)
async def cancel_invocation(caller: Who, invocation_id: str) -> JsonObject:
    await invocations.cancel_invocation(caller, invocation_id)
    return {}
