"""What routes take from a request: the caller, a strictly read body, and paging."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request
from pydantic import BaseModel

from greenroom.api.console.cookies import session_for_api
from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import TooLarge
from greenroom.core.reading import Parsed, read_json, read_yaml
from greenroom.document.base.faults import validated
from greenroom.operations.base.access import Caller
from greenroom.operations.base.paging import Paging
from greenroom.operations.base.services import Services


def services_of(request: Request) -> Services:
    services: Services = request.state.services
    return services


def key_of(request: Request) -> str | None:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return key.strip()
    return request.headers.get("x-api-key") or request.headers.get("xi-api-key") or session_for_api(request)


async def read_bytes(request: Request) -> bytes:
    """A body that says it is too large is refused unread. It can be asked for more than once."""
    read: bytes | None = getattr(request.state, "body", None)
    if read is not None:
        return read
    size = int(request.headers.get("content-length", 0))
    body = bytearray()
    if size <= limits.REQUEST_BYTES:
        async for chunk in request.stream():
            body += chunk
            if (size := len(body)) > limits.REQUEST_BYTES:
                break
    if size > limits.REQUEST_BYTES:
        raise TooLarge("too_large", f"A request can have at most {limits.REQUEST_BYTES // limits.MIB} MiB.")
    read = request.state.body = bytes(body)
    return read


async def _parse(request: Request, body: bytes) -> Parsed:
    """Only YAML needs its label, so curl's default content type means JSON."""
    if "yaml" in request.headers.get("content-type", "").lower():
        return await offload(len(body) * 100, lambda: read_yaml(body))
    return await offload(len(body), lambda: read_json(body))


async def _document(request: Request) -> Parsed:
    return await _parse(request, await read_bytes(request))


@dataclass(frozen=True)
class BodyOf:
    model: type[BaseModel]

    async def __call__(self, request: Request) -> BaseModel:
        body = await read_bytes(request)
        parsed = await _parse(request, body) if body.strip() else Parsed({})
        return await offload(parsed.size, lambda: validated(self.model, parsed))


def body(model: type[BaseModel]) -> Any:
    """For `Annotated[Model, body(Model)]`. An empty body is an empty object."""
    return Depends(BodyOf(model))


def comma_separated(values: list[str]) -> list[str]:
    """Of a parameter that may be repeated, or hold several values with commas between them."""
    return [each.strip() for given in values for each in given.split(",") if each.strip()]


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _paging(limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: str | None = None) -> Paging:
    return Paging(limit, cursor)


async def _if_match(if_match: Annotated[str | None, Header()] = None) -> list[str] | None:
    return None if if_match is None else re.findall(r'(?:W/)?"?([^\s",]+)', if_match)


Who = Annotated[Caller, Depends(_caller)]
RawBody = Annotated[Parsed, Depends(_document)]
Paged = Annotated[Paging, Depends(_paging)]
IfMatch = Annotated[list[str] | None, Depends(_if_match)]
