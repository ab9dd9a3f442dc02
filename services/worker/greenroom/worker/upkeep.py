"""Deleting what has had its time. It needs only Postgres, so it goes on while Redis is down."""

import asyncio

import structlog

from greenroom.operations.services import Services
from greenroom.store import history, idempotency, lanes, retention, webhooks

FIRST_SECONDS = 5
EVERY_SECONDS = 600


async def sweep_forever(services: Services) -> None:
    """A sweep that fails holds up no other, and is tried again in the next round."""
    await asyncio.sleep(FIRST_SECONDS)
    while True:
        for sweep in (lanes.sweep, idempotency.sweep, webhooks.sweep, history.sweep, retention.sweep):
            try:
                await sweep(services.db)
            except Exception:
                structlog.get_logger().exception("a sweep failed", sweep=sweep.__module__)
        await asyncio.sleep(EVERY_SECONDS)
