"""`Pages` declares the console's pages. A page is a GET for someone who has signed in."""

from collections.abc import Awaitable, Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Request, Response

from greenroom.api.access import set_caller
from greenroom.api.console import cookies
from greenroom.api.console.rendering import render
from greenroom.api.inputs import services_of
from greenroom.core.errors import NotFound
from greenroom.operations.agents import agents
from greenroom.operations.base.access import authenticate
from greenroom.operations.companies import console_access, keys

Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Response]])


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
        """Declare a page. Where the path has `{agent}`, its template gets that agent's summary as `agent`."""

        async def require_session(request: Request) -> None:
            caller = await authenticate(services_of(request), cookies.get_cookie(request, cookies.SESSION))
            request.state.me = await keys.who_am_i(caller)
            set_caller(request, caller)
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise NotFound("The address holds a NUL character.")
            if owners:
                console_access.require_owner(caller)
            if name := request.path_params.get("agent"):
                request.state.agent = await agents.get_agent(caller, name)

        return self.router.get(path, dependencies=[Depends(require_session)], response_model=None)
