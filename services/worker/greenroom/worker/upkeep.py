"""Deleting what has had its time. It needs only Postgres, so it goes on while Redis is down."""

import asyncio

import structlog

from greenroom.operations.base.services import Services
from greenroom.store.base import idempotency
from greenroom.store.companies import webhooks
from greenroom.store.conversations import contact_locks, reading
from greenroom.store.runs import retention

FIRST_SECONDS = 5
EVERY_SECONDS = 600


async def sweep_forever(services: Services) -> None:
    """A sweep that fails holds up no other, and is tried again in the next round."""
    await asyncio.sleep(FIRST_SECONDS)
    while True:
        for sweep in (contact_locks.sweep, idempotency.sweep, webhooks.sweep, reading.sweep, retention.sweep):
            try:
                await sweep(services.db)
            except Exception:
                structlog.get_logger().exception("a sweep failed", sweep=sweep.__module__)
        await asyncio.sleep(EVERY_SECONDS)
