"""This module declares ElevenLabs' routes. Each reads its request and calls one operation."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Response

from greenroom.api.elevenlabs.errors import ElevenLabsRoute
from greenroom.api.inputs import RawBody, Who, body
from greenroom.api.routing import Routes
from greenroom.core.jsons import JsonObject
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs import agents, invocations, start_runs, tests, tools
from greenroom.operations.elevenlabs.invocations import InvocationRename
from greenroom.operations.elevenlabs.start_runs import NoBranch, Resubmission, RunTests
from greenroom.operations.elevenlabs.tests import BulkMove, EntryType, FolderCreation, FolderRename, SummaryRequest
from greenroom.operations.runs import agent_deletion

route = Routes("elevenlabs")
route.router.route_class = ElevenLabsRoute


async def _paging(page_size: Annotated[int, Query(ge=1, le=100)] = 30, cursor: str | None = None) -> Paging:
    return Paging(page_size, cursor)


Paged = Annotated[Paging, Depends(_paging)]
UnixTime = Annotated[int | None, Query(ge=0, lt=2**62)]


def _page_json(key: str, page: Page[JsonObject]) -> JsonObject:
    return {key: page.items, "has_more": page.next_cursor is not None, "next_cursor": page.next_cursor}


def _json_response(encoded: bytes) -> Response:
    return Response(encoded, media_type="application/json")


@route("GET /v1/convai/agents", agents.list_agents)
async def list_agents(caller: Who, paging: Paged) -> JsonObject:
    return _page_json("agents", await agents.list_agents(caller, paging))


@route("POST /v1/convai/agents/create", agents.create_agent)
async def create_agent(caller: Who, sent: RawBody) -> JsonObject:
    return {"agent_id": await agents.create_agent(caller, sent)}


@route("GET /v1/convai/agents/{agent_id}", agents.get_agent)
async def get_agent(caller: Who, agent_id: str) -> JsonObject:
    return await agents.get_agent(caller, agent_id)


@route("PATCH /v1/convai/agents/{agent_id}", agents.update_agent)
async def update_agent(caller: Who, agent_id: str, sent: RawBody) -> JsonObject:
    return await agents.update_agent(caller, agent_id, sent)


@route("DELETE /v1/convai/agents/{agent_id}", agent_deletion.delete_agent, 204)
async def delete_agent(caller: Who, agent_id: str) -> None:
    await agent_deletion.delete_agent(caller, agent_id)


@route("GET /v1/convai/tools", tools.list_tools)
async def list_tools(caller: Who, paging: Paged) -> JsonObject:
    return _page_json("tools", await tools.list_tools(caller, paging))


@route("POST /v1/convai/tools", tools.create_tool)
async def create_tool(caller: Who, sent: RawBody) -> JsonObject:
    return await tools.create_tool(caller, sent)


@route("GET /v1/convai/tools/{tool_id}", tools.get_tool)
async def get_tool(caller: Who, tool_id: str) -> JsonObject:
    return await tools.get_tool(caller, tool_id)


@route("PATCH /v1/convai/tools/{tool_id}", tools.update_tool)
async def update_tool(caller: Who, tool_id: str, sent: RawBody) -> JsonObject:
    return await tools.update_tool(caller, tool_id, sent)


@route("DELETE /v1/convai/tools/{tool_id}", tools.delete_tool)
async def delete_tool(caller: Who, tool_id: str, force: bool = False) -> JsonObject:
    await tools.delete_tool(caller, tool_id, force=force)
    return {}


@route("GET /v1/convai/agent-testing", tests.list_tests)
async def list_tests(
    caller: Who,
    paging: Paged,
    types: Annotated[list[EntryType], Query(default_factory=list)],
    search: str = "",
    parent_folder_id: str | None = None,
    include_folders: bool = False,
    sort_mode: Literal["default", "folders_first"] = "default",
) -> JsonObject:
    page = await tests.list_tests(
        caller,
        paging,
        types=types,
        search=search,
        folder_id=parent_folder_id,
        include_folders=include_folders,
        folders_first=sort_mode == "folders_first",
    )
    return _page_json("tests", page)


@route("POST /v1/convai/agent-testing/create", tests.create_test)
async def create_test(caller: Who, sent: RawBody) -> JsonObject:
    return {"id": await tests.create_test(caller, sent)}


@route("POST /v1/convai/agent-testing/summaries", tests.summarise_tests)
async def summarise_tests(caller: Who, request: Annotated[SummaryRequest, body(SummaryRequest)]) -> JsonObject:
    return {"tests": await tests.summarise_tests(caller, request)}


@route("POST /v1/convai/agent-testing/bulk-move", tests.move_entries)
async def move_entries(caller: Who, request: Annotated[BulkMove, body(BulkMove)]) -> JsonObject:
    await tests.move_entries(caller, request)
    return {}


@route("POST /v1/convai/agent-testing/folders", tests.create_folder)
async def create_folder(caller: Who, request: Annotated[FolderCreation, body(FolderCreation)]) -> JsonObject:
    return await tests.create_folder(caller, request)


@route("GET /v1/convai/agent-testing/folders/{test_folder_id}", tests.get_folder)
async def get_folder(caller: Who, test_folder_id: str) -> JsonObject:
    return await tests.get_folder(caller, test_folder_id)


@route("PATCH /v1/convai/agent-testing/folders/{test_folder_id}", tests.rename_folder)
async def rename_folder(
    caller: Who, test_folder_id: str, request: Annotated[FolderRename, body(FolderRename)]
) -> JsonObject:
    return await tests.rename_folder(caller, test_folder_id, request)


@route("DELETE /v1/convai/agent-testing/folders/{test_folder_id}", tests.delete_folder, 204)
async def delete_folder(caller: Who, test_folder_id: str, force: bool = False) -> None:
    await tests.delete_folder(caller, test_folder_id, force=force)


@route("GET /v1/convai/agent-testing/{entity_id}", tests.get_test)
async def get_test(caller: Who, entity_id: str) -> JsonObject:
    return await tests.get_test(caller, entity_id)


@route("PUT /v1/convai/agent-testing/{entity_id}", tests.replace_test)
async def replace_test(caller: Who, entity_id: str, sent: RawBody) -> JsonObject:
    return await tests.replace_test(caller, entity_id, sent)


@route("DELETE /v1/convai/agent-testing/{entity_id}", tests.delete_test)
async def delete_test(caller: Who, entity_id: str) -> JsonObject:
    await tests.delete_test(caller, entity_id)
    return {}


@route("POST /v1/convai/agents/{agent_id}/run-tests", start_runs.run_tests)
async def run_tests(caller: Who, agent_id: str, request: Annotated[RunTests, body(RunTests)]) -> Response:
    return _json_response(await start_runs.run_tests(caller, agent_id, request))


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
    page = await invocations.list_invocations(
        caller,
        paging,
        agent_id=agent_id,
        test_id=test_id,
        version_id=version_id,
        search=search,
        start_time=start_time,
        end_time=end_time,
    )
    return _page_json("results", page)


@route("GET /v1/convai/test-invocations/{invocation_id}", invocations.get_invocation)
async def get_invocation(caller: Who, invocation_id: str) -> Response:
    return _json_response(await invocations.get_invocation(caller, invocation_id))


@route("PATCH /v1/convai/test-invocations/{invocation_id}", invocations.rename_invocation)
async def rename_invocation(
    caller: Who, invocation_id: str, request: Annotated[InvocationRename, body(InvocationRename)]
) -> Response:
    return _json_response(await invocations.rename_invocation(caller, invocation_id, request))


@route("POST /v1/convai/test-invocations/{invocation_id}/resubmit", start_runs.resubmit)
async def resubmit(caller: Who, invocation_id: str, request: Annotated[Resubmission, body(Resubmission)]) -> JsonObject:
    await start_runs.resubmit(caller, invocation_id, request)
    return {}


@route("POST /v1/convai/test-invocations/{invocation_id}/cancel", invocations.cancel_invocation)
async def cancel_invocation(caller: Who, invocation_id: str) -> JsonObject:
    await invocations.cancel_invocation(caller, invocation_id)
    return {}
