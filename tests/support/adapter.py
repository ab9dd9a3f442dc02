"""Serves an agent's function through the adapter, on loopback."""

import socket
from contextlib import asynccontextmanager

import uvicorn

from greenroom.adapter import agent_app


@asynccontextmanager
async def serve_agent(function, **options):
    """Yield the agent's URL. `options` are passed to `agent_app`."""
    server = uvicorn.Server(uvicorn.Config(agent_app(function, **options), log_config=None, lifespan="off"))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        await server.startup([listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            await server.shutdown()
