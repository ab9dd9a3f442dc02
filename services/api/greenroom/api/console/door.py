"""Hands /console to an application of its own, which is built on first use: most API processes never serve a page."""

from functools import cache

from starlette.types import ASGIApp, Receive, Scope, Send


@cache
def _console() -> ASGIApp:
    from greenroom.api.console.app import create_console

    return create_console()


def with_console(app: ASGIApp) -> ASGIApp:
    async def choose(scope: Scope, receive: Receive, send: Send) -> None:
        wanted = scope["type"] == "http" and f"{scope['path']}/".startswith("/console/")
        await (_console() if wanted else app)(scope, receive, send)

    return choose
