"""Health, readiness and metrics for operators."""

import asyncio
from typing import Annotated

from fastapi import Request, Response

from greenroom.api.contract.marks import Fails, Gives
from greenroom.api.inputs import services_of
from greenroom.api.problems import problem
from greenroom.api.routing import Routes, answer
from greenroom.migrations.currency import is_current
from greenroom.operations.base.metrics import CONTENT_TYPE, ServiceMetrics, process_metrics
from greenroom.store.base.database import HEALTH_SECONDS

route = Routes("operating")


@route("GET /healthz", "anyone")
async def get_health() -> Annotated[dict[str, str], Gives("Health")]:
    return {"status": "ok"}


@route("GET /readyz", "anyone")
async def get_readiness(request: Request) -> Annotated[Response, Gives("Health"), Fails((503,))]:
    """Ready means that Postgres answers and is migrated. Greenroom works without Redis, only less promptly."""
    services = services_of(request)
    if services.signals.draining:
        return problem(503, "draining", "This process is stopping. Use another.")
    async with asyncio.timeout(HEALTH_SECONDS):
        if not await is_current(services.db):
            return problem(503, "not_migrated", "The database lacks this version's schema. Run `greenroom migrate`.")
    return answer({"status": "ready"})


@route("GET /metrics", "anyone")
async def get_metrics(request: Request) -> Annotated[Response, Gives(str, "text/plain")]:
    """In Prometheus's text format."""
    service: ServiceMetrics = request.state.metrics
    return Response(await service.text() + process_metrics(), media_type=CONTENT_TYPE)
