"""Declaring routes. Each names the operation that it calls, and a caller who may not is refused before all else."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import wraps
from typing import Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from starlette.requests import ClientDisconnect

from greenroom.api.inputs import key_of, services_of
from greenroom.api.strays import Strays
from greenroom.core.jsons import dumps
from greenroom.operations.access import SCOPE_OF, authenticate
from greenroom.operations.keys import require_operator

T = TypeVar("T")
Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])
Access = Callable[..., object] | Literal["anyone", "any key", "operator"]


def answer(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def _admit(access: Access, strays: Strays) -> Callable[[Request], Awaitable[None]]:
    scope = None if isinstance(access, str) else SCOPE_OF[access]

    async def admit(request: Request) -> None:
        if access == "operator":
            await require_operator(services_of(request), key_of(request))
        elif access != "anyone":
            request.state.caller = await authenticate(services_of(request), key_of(request))
            if scope:
                request.state.caller.require(scope)
        strays.refuse(request)

    return admit


class Routes:
    def __init__(self, tag: str) -> None:
        self.router = APIRouter(tags=[tag])

    def __call__(self, line: str, calls: Access, status: int = 200) -> Callable[[Endpoint], Endpoint]:
        """`line` is a method and a path. The endpoint returns a Response, or a value to be written as JSON."""
        method, path = line.split()

        def register(endpoint: Endpoint) -> Endpoint:
            @wraps(endpoint)
            async def answering(**arguments: Any) -> Response:
                value = await endpoint(**arguments)
                if isinstance(value, Response):
                    return value
                return Response(status_code=status) if value is None else answer(value, status)

            self.router.add_api_route(
                path,
                answering,
                methods=[method],
                status_code=status,
                operation_id=endpoint.__name__,
                dependencies=[Depends(_admit(calls, Strays(method, path, endpoint)))],
            )
            return endpoint

        return register


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Cancels the work if the caller hangs up. Call it once the body has been read."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.create_task(work), asyncio.create_task(hang_up())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait([working, watching])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()
