"""Functions, over plain HTTP and over MCP. The scope that each needs is in their table."""

import asyncio
from importlib import import_module
from typing import Annotated

from fastapi import Request, Response

from greenroom.api.contract.marks import JSON, Fails, Gives, Takes
from greenroom.api.functions.execution import execute
from greenroom.api.inputs import RawBody, Who, read_bytes
from greenroom.api.routing import Routes
from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import read_json

route = Routes("functions")

_MCP_ANSWERS = [Gives("McpMessage", status=status) for status in (200, 400, 406, 415)]


@route("POST /v1/executeFunction", "any key")
async def execute_function(
    caller: Who, call: Annotated[RawBody, Takes("AnyFunctionCall")]
) -> Annotated[JsonObject, Gives("FunctionResult"), Fails((402, 412))]:
    return await execute(caller, call)


@route("POST /mcp", "any key")
async def serve_mcp(
    request: Annotated[Request, Takes("McpMessage", (JSON,))], caller: Who
) -> Annotated[Response, *_MCP_ANSWERS, Gives(None, status=202)]:
    body = await read_bytes(request)
    message = await offload(len(body), lambda: read_json(body))
    # In a thread, so that the first call's slow import holds up no other request.
    server = await asyncio.to_thread(import_module, "greenroom.api.functions.mcp_server")
    response: Response = await server.serve(request, caller, body, message)
    return response
