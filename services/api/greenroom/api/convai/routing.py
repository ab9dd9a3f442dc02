"""Declaring ElevenLabs' routes. They are admitted like any other, and refused in the shape that its clients read."""

from collections.abc import Callable, Coroutine
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from greenroom.api.convai import routes
from greenroom.api.problems import problem
from greenroom.api.routing import Routes, answer
from greenroom.core.errors import BadInput, Conflict, Fault
from greenroom.core.jsons import JsonObject
from greenroom.operations.base.paging import Page, Paging


def _detail(fault: Fault, code: str, request: Request) -> JsonObject:
    parts = [part.replace("~1", "/").replace("~0", "~") for part in fault.pointer.split("/")[1:]]
    where = "query" if parts and parts[0] in request.query_params else "body"
    place = [int(part) if part.isdecimal() and len(part) < 10 else part for part in parts]
    return {"loc": [where, *place], "msg": fault.message, "type": code}


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handling(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return answer(
                    {"detail": [{key: e[key] for key in ("loc", "msg", "type")} for e in error.errors()]}, 422
                )
            except BadInput as error:
                return answer({"detail": [_detail(fault, error.code, request) for fault in error.faults]}, 422)
            except Conflict as error:
                # The Python SDK would send the request again on a 409.
                return problem(400, error.code, error.detail, error.facts)

        return handling


def convai_routes() -> Routes:
    made = Routes("convai")
    made.router.route_class = _Route
    return made


def all_convai_routes() -> list[Routes]:
    return [import_module(f"{routes.__name__}.{module.name}").route for module in iter_modules(routes.__path__)]


async def _paging(page_size: Annotated[int, Query(ge=1, le=100)] = 30, cursor: str | None = None) -> Paging:
    return Paging(page_size, cursor)


Paged = Annotated[Paging, Depends(_paging)]


def more_of(page: Page[Any]) -> JsonObject:
    return {"has_more": page.next_cursor is not None, "next_cursor": page.next_cursor}
