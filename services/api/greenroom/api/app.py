"""The application. It keeps nothing between requests but connections and opened snapshots."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from greenroom.api.console.door import with_console
from greenroom.api.elevenlabs import routes as elevenlabs
from greenroom.api.problems import answer_errors
from greenroom.api.routing import all_routes
from greenroom.operations.base.metrics import ServiceMetrics
from greenroom.operations.base.services import open_services, settle_memory
from greenroom.operations.base.settings import Settings
from greenroom.operations.base.tracing import exporting_traces


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        with exporting_traces("greenroom-api"):
            async with open_services(settings) as services:
                settle_memory()
                yield {"services": services, "metrics": ServiceMetrics(services.db)}

    # It never redirects, because curl without -L takes a redirect for success.
    app = FastAPI(
        lifespan=lifespan,
        redirect_slashes=False,
        openapi_url=None,
        # FastAPI's own telemetry would export paths, queries and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for routes in (*all_routes(), elevenlabs.route):
        app.include_router(routes.router)
    answer_errors(app)
    app.add_middleware(with_console)
    return app
