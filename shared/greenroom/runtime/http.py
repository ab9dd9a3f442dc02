"""Carries out the HTTP action, with the guarded client in production and one that has only mocks in a test."""

from contextlib import suppress
from urllib.parse import urlencode

import httpx

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.json_values import deeper_than
from greenroom.core.jsons import Json, JsonObject, as_text, dumps, loads
from greenroom.document.agent.actions import Request
from greenroom.document.base.templates import TemplateError
from greenroom.runtime.world import StepFailed

_TRANSPORT_HEADERS = frozenset({"connection", "content-encoding", "content-length", "keep-alive", "transfer-encoding"})


def _urlencoded(fields: JsonObject) -> str:
    """Encode a query or a form. An array repeats its name, and null leaves it out."""
    listed = ((name, value if isinstance(value, list) else [value]) for name, value in fields.items())
    pairs = [(name, as_text(value)) for name, values in listed for value in values if value is not None]
    return urlencode(pairs, errors="replace")


def _body(request: Request) -> tuple[bytes, str] | tuple[None, None]:
    if request.form is not None:
        return _urlencoded(request.form).encode(), "application/x-www-form-urlencoded"
    if isinstance(request.body, str):
        return request.body.encode(errors="replace"), "text/plain; charset=utf-8"
    return (None, None) if request.body is None else (dumps(request.body), "application/json")


def _build_request(request: Request, idempotency_key: str, seconds: float | None) -> httpx.Request:
    url = request.url.partition("#")[0]
    if query := _urlencoded(request.query or {}):
        url += ("&" if "?" in url else "?") + query
    content, content_type = _body(request)
    headers = httpx.Headers(
        [(name.encode(), value.encode(errors="replace")) for name, value in request.headers.items()]
    )
    headers.setdefault("Idempotency-Key", idempotency_key)
    if content_type:
        headers.setdefault("content-type", content_type)
    try:
        return httpx.Request(
            request.method, url, headers=headers, content=content, extensions={"timeout": {"read": seconds}}
        )
    except (httpx.InvalidURL, UnicodeError):
        raise TemplateError("The URL is not valid, or is too long.") from None


def json_in(body: bytes) -> Json:
    """Return the body's JSON, or raise ValueError if it is not JSON or is nested too deeply."""
    if deeper_than(data := loads(body), limits.NESTING):
        raise ValueError("nested too deeply")
    return data


def status_failure(output: JsonObject) -> StepFailed:
    return StepFailed(f"The server answered with the status {output['status']}.", output)


def _data(response: httpx.Response) -> Json:
    if "json" in response.headers.get("content-type", "json"):
        with suppress(ValueError):
            return json_in(response.content)
    return response.text or None


async def send_request(
    client: httpx.AsyncClient, request: Request, idempotency_key: str, seconds: float | None = None
) -> JsonObject:
    """Return `{status, headers, data}`, or raise StepFailed. A status from 400 is a failure that has its output."""
    try:
        response = await client.send(_build_request(request, idempotency_key, seconds))
    except httpx.HTTPError as error:
        raise StepFailed(str(error) or type(error).__name__) from None
    headers = {name: value for name, value in response.headers.items() if name not in _TRANSPORT_HEADERS}
    data = await offload(len(response.content), lambda: _data(response))
    output = {"status": response.status_code, "headers": headers, "data": data}
    if response.status_code >= 400:
        raise status_failure(output)
    return output
