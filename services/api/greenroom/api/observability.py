"""This middleware gives every request an id, a line in the log, metrics and a span."""

import re
import secrets
from http import HTTPMethod
from time import monotonic

import structlog
from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from greenroom.core.spans import Span, traced

_VALID_ID = re.compile(rb"[A-Za-z0-9._:=/+-]{1,128}")
_RUN_ID = re.compile(r"run_[0-9a-f]{24}")
_METHODS = frozenset(method.value for method in HTTPMethod)
_POLLED = frozenset({"/healthz", "/readyz", "/metrics"})

_REQUESTS = Counter("greenroom_http_requests", "Requests that this process answered", ["method", "route", "status"])
_SECONDS = Histogram(
    "greenroom_http_request_seconds", "How long requests took", ["route"], buckets=(0.01, 0.05, 0.25, 1, 5, 30, 120)
)
_log = structlog.get_logger()


class ObservabilityMiddleware:
    """Middleware that wraps the whole application, so that the answer to an unexpected error has an id too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        offered = headers.get(b"x-request-id", b"")
        request_id = offered.decode() if _VALID_ID.fullmatch(offered) else f"req_{secrets.token_hex(12)}"
        # A connection's next request can inherit the context of the one before.
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id)
        began, status = monotonic(), 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            await send(message)

        parent = headers.get(b"traceparent", b"").decode("latin-1")
        with traced(Span("request", {"greenroom.request_id": request_id}, parent=parent)) as span:
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:
                _log.exception("a request failed")
            finally:
                _record(scope, span, status, monotonic() - began)


def _record(scope: Scope, span: Span, status: int, seconds: float) -> None:
    """Record a request under its route's template, since real paths name agents and contacts without number."""
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = getattr(scope.get("route"), "path_format", "unmatched")
    _REQUESTS.labels(method, route, status).inc()
    _SECONDS.labels(route).observe(seconds)
    span.name, span.failed = f"{method} {route}", status >= 500
    span.attributes |= {"http.request.method": method, "http.route": route, "http.response.status_code": status}
    if route not in _POLLED or status != 200:
        run_id = scope.get("path_params", {}).get("run_id", "")
        run = {"run_id": run_id} if _RUN_ID.fullmatch(run_id) else {}
        _log.info("request", method=method, route=route, status=status, seconds=round(seconds, 4), **run)
