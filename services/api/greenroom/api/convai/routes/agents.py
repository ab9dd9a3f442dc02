"""Agents. An agent's id is its name in Greenroom, and what is saved here is its draft."""

from greenroom.api.convai import changes
from greenroom.api.convai.assembly import shelf
from greenroom.api.convai.routing import Paged, convai_routes, more_of
from greenroom.api.convai.showing import listed_agent, shown_agent
from greenroom.api.convai.wire import object_in
from greenroom.api.inputs import RawBody, Who
from greenroom.core.jsons import JsonObject
from greenroom.operations.agents import agents
from greenroom.operations.runs import agent_deletion

route = convai_routes()


@route("GET /v1/convai/agents", agents.list_agents)
async def list_agents(caller: Who, paging: Paged) -> JsonObject:
    page = await agents.list_agents(caller, paging)
    kept = await shelf(caller).find("agent", [agent.name for agent in page.items])
    listed = [listed_agent(caller, agent, kept.get(agent.name)) for agent in page.items if agent.content_hash]
    return {"agents": listed, **more_of(page)}


@route("POST /v1/convai/agents/create", changes.change_agent)
async def create_agent(caller: Who, sent: RawBody) -> JsonObject:
    return {"agent_id": await changes.change_agent(caller, None, object_in(sent))}


@route("GET /v1/convai/agents/{agent_id}", agents.get_agent)
async def get_agent(caller: Who, agent_id: str) -> JsonObject:
    return await shown_agent(caller, agent_id)


@route("PATCH /v1/convai/agents/{agent_id}", changes.change_agent)
async def change_agent(caller: Who, agent_id: str, sent: RawBody) -> JsonObject:
    return await shown_agent(caller, await changes.change_agent(caller, agent_id, object_in(sent)))


@route("DELETE /v1/convai/agents/{agent_id}", agent_deletion.delete_agent, 204)
async def delete_agent(caller: Who, agent_id: str) -> None:
    await agent_deletion.delete_agent(caller, agent_id)
