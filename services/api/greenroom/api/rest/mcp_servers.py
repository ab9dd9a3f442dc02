"""An agent's MCP servers."""

from fastapi import Response

from greenroom.api.inputs import IfMatch, Who
from greenroom.api.rest.agents import tagged
from greenroom.api.routing import Routes
from greenroom.operations import mcp_servers

route = Routes("agents")


@route("POST /v1/agents/{agent}/mcp_servers/{name:path}/sync", mcp_servers.sync_mcp_server)
async def sync_mcp_server(caller: Who, agent: str, name: str, if_match: IfMatch) -> Response:
    synced = await mcp_servers.sync_mcp_server(caller, agent, name, if_match)
    return tagged(synced, synced.content_hash)
