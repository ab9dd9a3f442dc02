"""Runs a real MCP server on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from mcp.server.mcpserver import MCPServer


@asynccontextmanager
async def mcp_server(**options):
    """Yield the server's URL, and a list of each request's method and headers.

    `options` go to `streamable_http_app`.
    """
    shop, requests = MCPServer("shop", log_level="CRITICAL"), []

    @shop.tool()
    def add(a: int, b: int) -> dict[str, int]:
        """Add two numbers."""
        return {"sum": a + b}

    @shop.tool(name="orders.greet", structured_output=False)
    def greet(who: str):
        return f"Olá, {who}"

    @shop.tool()
    def broken() -> str:
        raise ValueError("out of stock")

    app = shop.streamable_http_app(**options)

    async def recording(scope, receive, send):
        if scope["type"] == "http":
            requests.append((scope["method"], dict(scope["headers"])))
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(recording, log_config=None, timeout_graceful_shutdown=1))
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serving = asyncio.create_task(server.serve([listening]))
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", requests
        finally:
            server.should_exit = True
            await serving
