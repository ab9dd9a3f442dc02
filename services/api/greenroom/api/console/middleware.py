"""This middleware hands /console to its own application, built on first use since most processes serve no page."""

from functools import cache

from starlette.types import ASGIApp, Receive, Scope, Send


@cache
def _console() -> ASGIApp:
    from greenroom.api.console.app import create_console

    return create_console()


def with_console(app: ASGIApp) -> ASGIApp:
    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        is_console = scope["type"] == "http" and f"{scope['path']}/".startswith("/console/")
        await (_console() if is_console else app)(scope, receive, send)

    return dispatch
