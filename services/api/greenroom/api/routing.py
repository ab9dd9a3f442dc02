"""Declaring routes. Each names the operation that it calls, and a caller who may not is refused before all else."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from importlib import import_module
from pkgutil import iter_modules
from time import monotonic
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from starlette.requests import ClientDisconnect

from greenroom.api import replays, rest
from greenroom.api.inputs import key_of, services_of
from greenroom.api.strays import Strays
from greenroom.core.concurrency import current_company
from greenroom.core.jsons import dumps
from greenroom.operations.base.access import SCOPE_OF, Caller, authenticate
from greenroom.operations.base.stream_links import authenticate_link
from greenroom.operations.companies.keys import require_operator
from greenroom.operations.results.run_events import follow_run

T = TypeVar("T")
Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])
Access = Callable[..., object] | Literal["anyone", "any key", "operator"]


def answer(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def let_in(request: Request, caller: Caller) -> None:
    """The request is this caller's from here on, and counts against their rate."""
    request.state.caller = caller
    current_company.set(caller.company)
    # Step tokens are made at will, so a company's share one rate.
    spender = caller.key_id or f"steps of {caller.company}"
    caller.services.rates.spend(spender, caller.services.settings.key_requests_per_minute, monotonic())


def _admit(access: Access, strays: Strays) -> Callable[[Request], Awaitable[Request]]:
    scope = None if isinstance(access, str) else SCOPE_OF[access]

    async def admit(request: Request) -> Request:
        if access == "operator":
            await require_operator(services_of(request), key_of(request))
        elif access != "anyone":
            services = services_of(request)
            if access is follow_run and (token := request.query_params.get("token")):
                caller = await authenticate_link(services, token, request.path_params["run_id"])
            else:
                caller = await authenticate(services, key_of(request))
            let_in(request, caller)
            if scope:
                caller.require(scope)
        strays.refuse(request)
        return request

    return admit


def _signature(endpoint: Callable[..., Any], admit: Callable[[Request], Awaitable[Request]]) -> inspect.Signature:
    """The endpoint's own, led by the admitted request. FastAPI resolves dependencies in this order."""
    signature, by_name = inspect.signature(endpoint), inspect.Parameter.KEYWORD_ONLY
    admitted = inspect.Parameter("admitted", by_name, annotation=Annotated[Request, Depends(admit)])
    return signature.replace(
        parameters=[admitted, *(each.replace(kind=by_name) for each in signature.parameters.values())]
    )


@dataclass(frozen=True, slots=True)
class Declared:
    """What the contract is derived from."""

    method: str
    path: str
    tag: str
    access: Access
    status: int
    endpoint: Callable[..., Any]
    replayed: bool


class Routes:
    def __init__(self, tag: str) -> None:
        self.declared: list[Declared] = []
        self._tag = tag
        self.router = APIRouter(tags=[tag])

    def __call__(self, line: str, calls: Access, status: int = 200) -> Callable[[Endpoint], Endpoint]:
        """`line` is a method and a path. The endpoint returns a Response, or a value to be written as JSON.

        A POST honours `Idempotency-Key`, unless its endpoint reads that header itself.
        """
        method, path = line.split()

        def register(endpoint: Endpoint) -> Endpoint:
            strays = Strays(method, path, endpoint)
            replayed = method == "POST" and replays.HEADER.lower() not in strays.headers_read

            async def respond(arguments: Mapping[str, object]) -> Response:
                value = await endpoint(**arguments)
                if isinstance(value, Response):
                    return value
                return Response(status_code=status) if value is None else answer(value, status)

            @wraps(endpoint)
            async def answering(admitted: Request, **arguments: object) -> Response:
                if replayed and replays.HEADER in admitted.headers:
                    return await replays.answer_once(admitted, partial(respond, arguments))
                return await respond(arguments)

            vars(answering)["__signature__"] = _signature(endpoint, _admit(calls, strays))
            self.router.add_api_route(
                path,
                answering,
                methods=[method],
                status_code=status,
                response_model=None,
                operation_id=endpoint.__name__,
            )
            self.declared.append(Declared(method, path, self._tag, calls, status, endpoint, replayed))
            return endpoint

        return register


def all_routes() -> list[Routes]:
    return [import_module(f"{rest.__name__}.{module.name}").route for module in iter_modules(rest.__path__)]


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Cancels the work if the caller hangs up, unless a retry will collect its answer. Read the body first."""
    if getattr(request.state, "outlives_caller", False):
        return await work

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
