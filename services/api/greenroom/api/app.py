"""The application. It keeps nothing between requests but connections and opened snapshots."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

from fastapi import FastAPI

from greenroom.api import rest
from greenroom.api.problems import answer_errors
from greenroom.operations.metrics import ServiceMetrics
from greenroom.operations.services import open_services, settle_memory
from greenroom.operations.settings import Settings
from greenroom.operations.tracing import exporting_traces


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        with exporting_traces("greenroom-api"):
            async with open_services(settings) as services:
                settle_memory()
                yield {"services": services, "metrics": ServiceMetrics(services.db)}

    # It never redirects, because curl without -L takes a redirect for success.
    app = FastAPI(
        title="Greenroom",
        version=version("greenroom"),
        lifespan=lifespan,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
        # FastAPI's own telemetry would export paths, queries and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for module in iter_modules(rest.__path__):
        app.include_router(import_module(f"{rest.__name__}.{module.name}").route.router)
    answer_errors(app)
    return app
