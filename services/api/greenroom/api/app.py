"""The application. It keeps nothing between requests but connections and opened snapshots."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from greenroom.api.problems import answer_errors
from greenroom.api.rest import agents, check, company, conversations, health, releases, runs
from greenroom.operations.services import Services, open_services, settle_memory
from greenroom.operations.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Services]]:
        async with open_services(settings) as services:
            settle_memory()
            yield {"services": services}

    # It never redirects, because curl without -L takes a redirect for success.
    app = FastAPI(
        title="Greenroom",
        version=version("greenroom"),
        lifespan=lifespan,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    for module in (conversations, check, runs, agents, releases, company, health):
        app.include_router(module.route.router)
    answer_errors(app)
    return app
