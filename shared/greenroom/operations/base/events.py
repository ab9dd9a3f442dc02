"""Events, for webhooks. One is queued in the transaction of the change that it tells of, so neither comes alone."""

from datetime import UTC, datetime
from typing import Literal

from greenroom.core.jsons import dumps
from greenroom.store.base.database import Sql
from greenroom.store.companies import webhooks

EventType = Literal["run.finished", "release.published", "release.activated", "message.outgoing"]

DELIVERY_QUEUED = "delivery queued"
"""Announce it after the commit, and workers send at once and not at their next poll."""


def payload(type: str, data: object) -> bytes:
    return dumps({"type": type, "timestamp": datetime.now(UTC), "data": data})


async def emit(sql: Sql, company: int, type: EventType, data: object, contact_id: str | None = None) -> bool:
    """Queue a delivery to each webhook that subscribes, and say whether any does.

    Erasing `contact_id` erases these deliveries.
    """
    return await webhooks.queue_for_subscribers(sql, company, type, payload(type, data), contact_id)
