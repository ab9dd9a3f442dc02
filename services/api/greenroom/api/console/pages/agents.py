"""These pages list the company's agents, and redirect from the console's root and from an agent's."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from greenroom.api.console.rendering import url
from greenroom.api.console.routing import Pages, Show
from greenroom.api.inputs import CurrentCaller, Paged
from greenroom.operations.agents import agents

page = Pages()


@page("")
@page("/")
async def home() -> Response:
    return RedirectResponse(url("agents"), 303)


@page("/agents")
async def list_agents(caller: CurrentCaller, show: Show, paging: Paged) -> Response:
    return show("agents.html", agents=await agents.list_agents(caller, paging))


@page("/agents/{agent}")
async def open_agent(agent: str) -> Response:
    return RedirectResponse(url("agents", agent, "draft"), 303)
