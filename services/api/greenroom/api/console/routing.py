"""Declaring pages. A page is a GET for someone who has signed in."""

from collections.abc import Callable
from time import monotonic
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from greenroom.api.console import cookies
from greenroom.api.console.rendering import render
from greenroom.api.inputs import services_of
from greenroom.api.routing import Endpoint
from greenroom.core.errors import NotFound
from greenroom.core.threads import working_for
from greenroom.operations import agents, console, keys
from greenroom.operations.access import authenticate


class Renderer:
    def __init__(self, request: Request) -> None:
        self._request = request

    def __call__(self, template: str, /, **values: object) -> Response:
        return render(self._request, template, values)


async def _renderer(request: Request) -> Renderer:
    return Renderer(request)


Show = Annotated[Renderer, Depends(_renderer)]


class Pages:
    def __init__(self) -> None:
        self.router = APIRouter(prefix="/console")

    def __call__(self, path: str, *, owners: bool = False) -> Callable[[Endpoint], Endpoint]:
        """Where the path has `{agent}`, templates get that agent's summary as `agent`."""

        async def admit(request: Request) -> None:
            services = services_of(request)
            caller = await authenticate(services, request.cookies.get(cookies.SESSION))
            working_for.set(caller.company)
            request.state.caller, request.state.me = caller, await keys.who_am_i(caller)
            spender = caller.key_id or f"steps of {caller.company}"
            services.rates.spend(spender, services.settings.key_requests_per_minute, monotonic())
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise NotFound("The address holds a NUL character.")
            if owners:
                console.require_owner(caller)
            if name := request.path_params.get("agent"):
                request.state.agent = await agents.get_agent(caller, name)

        return self.router.get(path, dependencies=[Depends(admit)], response_model=None)
