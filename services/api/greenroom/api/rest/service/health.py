"""These routes give operators the process's health, readiness and metrics."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response

from greenroom.api.access import ANYONE
from greenroom.api.documentation import problems, text
from greenroom.api.inputs import services_of
from greenroom.api.problems import problem
from greenroom.api.routing import ApiRoute
from greenroom.migrations.currency import is_current
from greenroom.operations.base.metrics import CONTENT_TYPE, ServiceMetrics, process_metrics
from greenroom.store.base.database import HEALTH_SECONDS

router = APIRouter(tags=["operating"], route_class=ApiRoute)


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "ready"]


@router.get("/healthz", dependencies=[ANYONE])
async def get_health() -> Health:
    return Health("ok")


@router.get("/readyz", dependencies=[ANYONE], response_model=Health, responses=problems(503))
async def get_readiness(request: Request) -> Health | Response:
    """Ready means that Postgres answers and is migrated. Greenroom works without Redis, only less promptly."""
    services = services_of(request)
    if services.signals.draining:
        return problem(503, "draining", "This process is stopping. Use another.")
    async with asyncio.timeout(HEALTH_SECONDS):
        if not await is_current(services.db):
            return problem(503, "not_migrated", "The database lacks this version's schema. Run `greenroom migrate`.")
    return Health("ready")


@router.get("/metrics", dependencies=[ANYONE], response_class=Response, responses={200: text("text/plain")})
async def get_metrics(request: Request) -> Response:
    """Returns the metrics in Prometheus's text format."""
    service: ServiceMetrics = request.state.metrics
    return Response(await service.text() + process_metrics(), media_type=CONTENT_TYPE)
