"""The contract, for client generators and editors."""

import asyncio
from importlib import import_module
from typing import Annotated

from fastapi import Response

from greenroom.api.contract.marks import JSON, Gives
from greenroom.api.routing import Routes

route = Routes("contract")

_deriving = asyncio.Lock()


async def _file(name: str) -> Response:
    """It is derived once, when first asked for, and in a thread, so that it holds up no start and no request."""
    async with _deriving:
        files = await asyncio.to_thread(lambda: import_module("greenroom.api.contract.files").contract_files())
    return Response(files[name], media_type=JSON)


@route("GET /openapi.json", "anyone")
async def get_openapi() -> Annotated[Response, Gives("OpenApiDocument")]:
    return await _file("openapi.json")


@route("GET /agent.schema.json", "anyone")
async def get_agent_schema() -> Annotated[Response, Gives("JsonSchema")]:
    """The agent document's JSON Schema, for editors."""
    return await _file("agent.schema.json")
