"""Request bodies are read strictly here: within a size limit, as JSON or YAML, and with no value lost or altered."""

from typing import Any

from fastapi import Request
from pydantic import BaseModel

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import TooLarge
from greenroom.core.parsing import Parsed, read_json, read_yaml
from greenroom.document.base.faults import validate_as


async def read_bytes(request: Request) -> bytes:
    """Return the body, however often it is asked for. One whose `Content-Length` is too large is refused unread."""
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


async def parse_body(request: Request) -> Parsed:
    """Parse the body as YAML if its content type says so, and otherwise as JSON, so that curl's default works."""
    body = await read_bytes(request)
    if "yaml" in request.headers.get("content-type", "").lower():
        return await offload(len(body) * 100, lambda: read_yaml(body))
    return await offload(len(body), lambda: read_json(body))


async def validate_body(request: Request, model: type[BaseModel]) -> BaseModel:
    """Return the body as the model, or raise `BadInput` with every fault. An empty body is an empty object."""
    parsed = await parse_body(request) if (await read_bytes(request)).strip() else Parsed({})
    return await offload(parsed.size, lambda: validate_as(model, parsed))


class RequestWithBody(Request):
    """A request that hands FastAPI a body which is already read, so that FastAPI's lenient parser never runs."""

    def __init__(self, request: Request, value: object) -> None:
        super().__init__(request.scope, request.receive)
        self._value = value

    # FastAPI takes the body parameter from one or the other, by the content type.
    async def body(self) -> Any:
        return self._value

    async def json(self) -> Any:
        return self._value
