"""Probes for operators."""

from fastapi import Request, Response

from greenroom.api.inputs import services_of
from greenroom.api.problems import problem
from greenroom.api.routing import Routes, answer
from greenroom.store.database import is_migrated

route = Routes("operating")


@route("GET /healthz", "anyone")
async def get_health() -> dict[str, str]:
    return {"status": "ok"}


@route("GET /readyz", "anyone")
async def get_readiness(request: Request) -> Response:
    """Ready means that Postgres answers. Greenroom works without Redis, only less promptly."""
    if not await is_migrated(services_of(request).db):
        return problem(503, "not_migrated", "The database has no schema. Run `greenroom migrate`.")
    return answer({"status": "ready"})
