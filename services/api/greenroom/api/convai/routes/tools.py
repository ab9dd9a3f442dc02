"""Tools, with their shared mocks. They belong to the company, and each agent's draft has a copy of its own."""

from greenroom.api.convai import changes
from greenroom.api.convai.assembly import shelf
from greenroom.api.convai.routing import Paged, convai_routes, more_of
from greenroom.api.convai.showing import shown_tool
from greenroom.api.convai.wire import object_in
from greenroom.api.inputs import RawBody, Who
from greenroom.core.jsons import JsonObject

route = convai_routes()


@route("GET /v1/convai/tools", changes.get_tool)
async def list_tools(caller: Who, paging: Paged) -> JsonObject:
    found = await shelf(caller).find("tool", None, paging.after, paging.fetch)
    page = paging.page([(kept.position, shown_tool(caller, kept)) for kept in found.values()])
    return {"tools": page.items, **more_of(page)}


@route("POST /v1/convai/tools", changes.save_tool)
async def create_tool(caller: Who, sent: RawBody) -> JsonObject:
    return shown_tool(caller, await changes.save_tool(caller, None, object_in(sent)))


@route("GET /v1/convai/tools/{tool_id}", changes.get_tool)
async def get_tool(caller: Who, tool_id: str) -> JsonObject:
    return shown_tool(caller, await changes.get_tool(caller, tool_id))


@route("PATCH /v1/convai/tools/{tool_id}", changes.save_tool)
async def change_tool(caller: Who, tool_id: str, sent: RawBody) -> JsonObject:
    return shown_tool(caller, await changes.save_tool(caller, tool_id, object_in(sent)))


@route("DELETE /v1/convai/tools/{tool_id}", changes.delete_tool)
async def delete_tool(caller: Who, tool_id: str, force: bool = False) -> JsonObject:
    await changes.delete_tool(caller, tool_id, force)
    return {}
