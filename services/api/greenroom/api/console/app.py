"""This builds the console's application, with its pages, static files, error pages and security headers."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from greenroom.api.console import pages, sign_in
from greenroom.api.console.rendering import render, url
from greenroom.api.problems import HANDLED_ERRORS, answer_error
from greenroom.core.jsons import loads

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATIC = "/console/static"


async def _error_page(request: Request, error: Exception) -> Response:
    """Show as a page the problem that the API would have answered with."""
    answer = await answer_error(request, error)
    if answer.status_code == 401:
        here = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        return RedirectResponse(url("sign-in", next=here.decode("latin-1").removesuffix("?")), 303)
    if not answer.body:
        return answer
    return render(request, "error.html", {"problem": loads(bytes(answer.body))}, answer.status_code)


def create_console() -> ASGIApp:
    app = FastAPI(
        redirect_slashes=False,
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.include_router(sign_in.router)
    for module in iter_modules(pages.__path__):
        app.include_router(import_module(f"{pages.__name__}.{module.name}").page.router)
    app.mount(_STATIC, StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in HANDLED_ERRORS:
        app.add_exception_handler(kind, _error_page)

    async def with_security_headers(scope: Scope, receive: Receive, send: Send) -> None:
        caching = "no-cache" if scope["path"].startswith(f"{_STATIC}/") else "no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return with_security_headers
