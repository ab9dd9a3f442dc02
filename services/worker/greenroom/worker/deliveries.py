"""Sends webhooks' deliveries. Each attempt is a task of its own, so a slow endpoint delays only itself."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import httpx

from greenroom.core.errors import CouldNotRun
from greenroom.core.signing import signed_headers
from greenroom.operations.base.events import DELIVERY_QUEUED
from greenroom.outbound.egress import HttpResponse
from greenroom.outbound.failures import retry_after
from greenroom.store.companies import webhooks
from greenroom.store.companies.webhooks import Attempt, DeliveryStatus, LeasedDelivery
from greenroom.worker.leased_jobs import LeasedJobs
from greenroom.worker.loops import logging_failures

ANSWER_SECONDS = 15
LEASE_SECONDS = ANSWER_SECONDS + 5
"""The lease outlasts any attempt, so it needs no renewing."""
RETRIED_FOR = timedelta(days=1)
LONGEST_BACKOFF_SECONDS = 3600
MOST_AT_ONCE_FOR_A_WEBHOOK = 16
CROWDED = 256
"""With this many deliveries under way, each webhook gets one at a time. None waits for another's slot."""


def next_wait(failures: int, age: timedelta, asked: float | None) -> float | None:
    """Return the seconds until the next attempt, after `failures` earlier ones, or None if retrying is over."""
    if (left := (RETRIED_FOR - age).total_seconds()) <= 0:
        return None
    backoff = min(2 ** min(failures, 20), LONGEST_BACKOFF_SECONDS) * random.uniform(0.8, 1)
    return float(min(max(backoff, asked or 0), left))


class Deliveries(LeasedJobs[LeasedDelivery]):
    noun, queued = "deliveries", DELIVERY_QUEUED

    async def _lease(self) -> list[LeasedDelivery]:
        db = self._services.db
        due = await webhooks.webhooks_with_deliveries_due(db)
        busy, spare = Counter(each.webhook for each in self._held), CROWDED - len(self._held)
        wanted = {}
        for webhook in due:
            if count := max(min(MOST_AT_ONCE_FOR_A_WEBHOOK - busy[webhook], spare), 0 if busy[webhook] else 1):
                wanted[webhook] = count
                spare -= count
        return await webhooks.lease(db, wanted, LEASE_SECONDS) if wanted else []

    async def _hand_back(self) -> None:
        await webhooks.hand_back(self._services.db, list(self._held))

    async def _run(self, leased: LeasedDelivery) -> None:
        with logging_failures("sending a delivery", delivery=leased.public_id):
            attempt, asked = await self._attempt(leased)
            wait = None
            status: DeliveryStatus = "delivered"
            if not 200 <= (attempt.status or 0) < 300:
                wait = next_wait(leased.failures, leased.age, asked)
                status = "failed" if wait is None else "pending"
            await webhooks.end_attempt(self._services.db, leased, attempt, status, wait or 0)

    async def _attempt(self, leased: LeasedDelivery) -> tuple[Attempt, float | None]:
        """Send the delivery once, and also return any wait that the endpoint asked for.

        The answer's body is dropped, since it may echo the URL.
        """
        vault, at, started = self._services.vault, datetime.now(UTC), time.monotonic()
        status = error = asked = None
        try:
            secret = vault.open(leased.sealed_secret).decode()
            headers = signed_headers(secret, leased.public_id, int(at.timestamp()), leased.body)
            answer = await self._services.egress.client.post(
                vault.open(leased.sealed_url).decode(),
                content=leased.body,
                headers=headers | {"Content-Type": "application/json"},
                timeout=ANSWER_SECONDS,
            )
            status, asked = answer.status_code, retry_after(HttpResponse(answer.status_code, answer.headers, b""))
        except (httpx.HTTPError, CouldNotRun) as failure:
            error = str(failure)
        except (httpx.InvalidURL, ValueError):
            error = "The webhook's URL, or the address that it redirects to, is not valid"
        return Attempt(at.isoformat(), status, error, round(time.monotonic() - started, 3)), asked
