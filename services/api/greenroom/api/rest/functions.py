"""Functions, over plain HTTP and over MCP. The scope that each needs is in their table."""

import asyncio
from importlib import import_module

from fastapi import Request, Response

from greenroom.api.functions.execution import execute
from greenroom.api.inputs import RawBody, Who, read_bytes
from greenroom.api.routing import Routes
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import read_json
from greenroom.operations.services import aside

route = Routes("functions")


@route("POST /v1/executeFunction", "any key")
async def execute_function(caller: Who, call: RawBody) -> JsonObject:
    return await execute(caller, call)


@route("POST /mcp", "any key")
async def serve_mcp(request: Request, caller: Who) -> Response:
    body = await read_bytes(request)
    message = await aside(len(body), lambda: read_json(body))
    # In a thread, so that the first call's slow import holds up no other request.
    server = await asyncio.to_thread(import_module, "greenroom.api.functions.mcp_server")
    response: Response = await server.serve(request, caller, body, message)
    return response
