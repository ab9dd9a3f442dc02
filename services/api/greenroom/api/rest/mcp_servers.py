"""An agent's MCP servers."""

from typing import Annotated

from fastapi import Response

from greenroom.api.contract.marks import Fails, Gives
from greenroom.api.inputs import IfMatch, Who
from greenroom.api.rest.agents import tagged
from greenroom.api.routing import Routes
from greenroom.operations.agents import mcp_servers

route = Routes("agents")


@route("POST /v1/agents/{agent}/mcp_servers/{name:path}/sync", mcp_servers.sync_mcp_server)
async def sync_mcp_server(
    caller: Who, agent: str, name: str, if_match: IfMatch
) -> Annotated[Response, Gives(mcp_servers.Synced, headers=("ETag",)), Fails((502, 504))]:
    synced = await mcp_servers.sync_mcp_server(caller, agent, name, if_match)
    return tagged(synced, synced.content_hash)
