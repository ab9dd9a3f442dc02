"""A worker's own health and metrics. They are served by its event loop, so a stuck worker fails its health check."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from greenroom.operations.base.metrics import CONTENT_TYPE, process_metrics


@asynccontextmanager
async def serving_health(host: str, port: int | None) -> AsyncIterator[None]:
    if port is None:
        yield
        return
    from aiohttp import web

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=process_metrics(), headers={"Content-Type": CONTENT_TYPE})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
