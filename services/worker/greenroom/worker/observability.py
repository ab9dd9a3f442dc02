"""A worker's health check, metrics and traces. Its event loop serves them, so a stuck worker fails the check."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from functools import cache

from prometheus_client import Counter

from greenroom.core.spans import Span, is_tracing, traced
from greenroom.operations.base.metrics import CONTENT_TYPE, process_metrics
from greenroom.sandbox.trial import TrialResult
from greenroom.store.base import trial_ids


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


trials_with = cache(Counter("greenroom_trials", "Trials that this worker ended", ["verdict"]).labels)
monitor_results_with = cache(
    Counter("greenroom_monitor_results", "Results of monitors that this worker stored", ["status"]).labels
)


def traced_trial(trial: int, playing: Awaitable[TrialResult]) -> Awaitable[TrialResult]:
    return _in_span(trial, playing) if is_tracing() else playing


async def _in_span(trial: int, playing: Awaitable[TrialResult]) -> TrialResult:
    with traced(Span("trial", {"greenroom.run": trial_ids.run_of(trial), "greenroom.trial": trial})) as span:
        result = await playing
        span.attributes["greenroom.verdict"] = result.status
        span.failed = result.status == "could_not_run"
    return result
