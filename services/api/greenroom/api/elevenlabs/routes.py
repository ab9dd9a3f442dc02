"""This module declares ElevenLabs' routes. Each reads its request and calls one operation."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from greenroom.api.access import scope_of
from greenroom.api.documentation import DocumentedAs
from greenroom.api.elevenlabs.errors import ElevenLabsRoute
from greenroom.api.inputs import CurrentCaller
from greenroom.core.jsons import JsonObject
from greenroom.core.parsing import Parsed
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs import agents, invocations, start_runs, tests, tools
from greenroom.operations.elevenlabs.invocations import InvocationRename
from greenroom.operations.elevenlabs.start_runs import NoBranch, Resubmission, RunTests
from greenroom.operations.elevenlabs.tests import BulkMove, EntryType, FolderCreation, FolderRename, SummaryRequest
from greenroom.operations.runs import agent_deletion

router = APIRouter(prefix="/v1/convai", route_class=ElevenLabsRoute, include_in_schema=False)


async def _paging(page_size: Annotated[int, Query(ge=1, le=100)] = 30, cursor: str | None = None) -> Paging:
    return Paging(page_size, cursor)


Paged = Annotated[Paging, Depends(_paging)]
RawBody = Annotated[Parsed, DocumentedAs(JsonObject)]
UnixTime = Annotated[int | None, Query(ge=0, lt=2**62)]


def _page_json(key: str, page: Page[JsonObject]) -> JsonObject:
    return {key: page.items, "has_more": page.next_cursor is not None, "next_cursor": page.next_cursor}


def _json_response(encoded: bytes) -> Response:
    return Response(encoded, media_type="application/json")


@router.get("/agents", dependencies=[scope_of(agents.list_agents)])
async def list_agents(caller: CurrentCaller, paging: Paged) -> JsonObject:
    return _page_json("agents", await agents.list_agents(caller, paging))


@router.post("/agents/create", dependencies=[scope_of(agents.create_agent)])
async def create_agent(caller: CurrentCaller, sent: RawBody) -> JsonObject:
    return {"agent_id": await agents.create_agent(caller, sent)}


@router.get("/agents/{agent_id}", dependencies=[scope_of(agents.get_agent)])
async def get_agent(caller: CurrentCaller, agent_id: str) -> JsonObject:
    return await agents.get_agent(caller, agent_id)


@router.patch("/agents/{agent_id}", dependencies=[scope_of(agents.update_agent)])
async def update_agent(caller: CurrentCaller, agent_id: str, sent: RawBody) -> JsonObject:
    return await agents.update_agent(caller, agent_id, sent)


@router.delete("/agents/{agent_id}", status_code=204, dependencies=[scope_of(agent_deletion.delete_agent)])
async def delete_agent(caller: CurrentCaller, agent_id: str) -> None:
    await agent_deletion.delete_agent(caller, agent_id)


@router.get("/tools", dependencies=[scope_of(tools.list_tools)])
async def list_tools(caller: CurrentCaller, paging: Paged) -> JsonObject:
    return _page_json("tools", await tools.list_tools(caller, paging))


@router.post("/tools", dependencies=[scope_of(tools.create_tool)])
async def create_tool(caller: CurrentCaller, sent: RawBody) -> JsonObject:
    return await tools.create_tool(caller, sent)


@router.get("/tools/{tool_id}", dependencies=[scope_of(tools.get_tool)])
async def get_tool(caller: CurrentCaller, tool_id: str) -> JsonObject:
    return await tools.get_tool(caller, tool_id)


@router.patch("/tools/{tool_id}", dependencies=[scope_of(tools.update_tool)])
async def update_tool(caller: CurrentCaller, tool_id: str, sent: RawBody) -> JsonObject:
    return await tools.update_tool(caller, tool_id, sent)


@router.delete("/tools/{tool_id}", dependencies=[scope_of(tools.delete_tool)])
async def delete_tool(caller: CurrentCaller, tool_id: str, force: bool = False) -> JsonObject:
    await tools.delete_tool(caller, tool_id, force=force)
    return {}


@router.get("/agent-testing", dependencies=[scope_of(tests.list_tests)])
async def list_tests(
    caller: CurrentCaller,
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


@router.post("/agent-testing/create", dependencies=[scope_of(tests.create_test)])
async def create_test(caller: CurrentCaller, sent: RawBody) -> JsonObject:
    return {"id": await tests.create_test(caller, sent)}


@router.post("/agent-testing/summaries", dependencies=[scope_of(tests.summarise_tests)])
async def summarise_tests(caller: CurrentCaller, request: SummaryRequest) -> JsonObject:
    return {"tests": await tests.summarise_tests(caller, request)}


@router.post("/agent-testing/bulk-move", dependencies=[scope_of(tests.move_entries)])
async def move_entries(caller: CurrentCaller, request: BulkMove) -> JsonObject:
    await tests.move_entries(caller, request)
    return {}


@router.post("/agent-testing/folders", dependencies=[scope_of(tests.create_folder)])
async def create_folder(caller: CurrentCaller, request: FolderCreation) -> JsonObject:
    return await tests.create_folder(caller, request)


@router.get("/agent-testing/folders/{test_folder_id}", dependencies=[scope_of(tests.get_folder)])
async def get_folder(caller: CurrentCaller, test_folder_id: str) -> JsonObject:
    return await tests.get_folder(caller, test_folder_id)


@router.patch("/agent-testing/folders/{test_folder_id}", dependencies=[scope_of(tests.rename_folder)])
async def rename_folder(caller: CurrentCaller, test_folder_id: str, request: FolderRename) -> JsonObject:
    return await tests.rename_folder(caller, test_folder_id, request)


@router.delete("/agent-testing/folders/{test_folder_id}", status_code=204, dependencies=[scope_of(tests.delete_folder)])
async def delete_folder(caller: CurrentCaller, test_folder_id: str, force: bool = False) -> None:
    await tests.delete_folder(caller, test_folder_id, force=force)


@router.get("/agent-testing/{entity_id}", dependencies=[scope_of(tests.get_test)])
async def get_test(caller: CurrentCaller, entity_id: str) -> JsonObject:
    return await tests.get_test(caller, entity_id)


@router.put("/agent-testing/{entity_id}", dependencies=[scope_of(tests.replace_test)])
async def replace_test(caller: CurrentCaller, entity_id: str, sent: RawBody) -> JsonObject:
    return await tests.replace_test(caller, entity_id, sent)


@router.delete("/agent-testing/{entity_id}", dependencies=[scope_of(tests.delete_test)])
async def delete_test(caller: CurrentCaller, entity_id: str) -> JsonObject:
    await tests.delete_test(caller, entity_id)
    return {}


@router.post("/agents/{agent_id}/run-tests", dependencies=[scope_of(start_runs.run_tests)])
async def run_tests(caller: CurrentCaller, agent_id: str, request: RunTests) -> Response:
    return _json_response(await start_runs.run_tests(caller, agent_id, request))


@router.get("/test-invocations", dependencies=[scope_of(invocations.list_invocations)])
async def list_invocations(
    caller: CurrentCaller,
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


@router.get("/test-invocations/{invocation_id}", dependencies=[scope_of(invocations.get_invocation)])
async def get_invocation(caller: CurrentCaller, invocation_id: str) -> Response:
    return _json_response(await invocations.get_invocation(caller, invocation_id))


@router.patch("/test-invocations/{invocation_id}", dependencies=[scope_of(invocations.rename_invocation)])
async def rename_invocation(caller: CurrentCaller, invocation_id: str, request: InvocationRename) -> Response:
    return _json_response(await invocations.rename_invocation(caller, invocation_id, request))


@router.post("/test-invocations/{invocation_id}/resubmit", dependencies=[scope_of(start_runs.resubmit)])
async def resubmit(caller: CurrentCaller, invocation_id: str, request: Resubmission) -> JsonObject:
    await start_runs.resubmit(caller, invocation_id, request)
    return {}


@router.post("/test-invocations/{invocation_id}/cancel", dependencies=[scope_of(invocations.cancel_invocation)])
async def cancel_invocation(caller: CurrentCaller, invocation_id: str) -> JsonObject:
    await invocations.cancel_invocation(caller, invocation_id)
    return {}
