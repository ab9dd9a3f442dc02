"""Webhooks, and the queue of their deliveries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from greenroom.core.jsons import Json, loads
from greenroom.store.base.database import Row, Sql, new_id

LOG_KEPT = timedelta(days=7)
_MOST_ATTEMPTS_KEPT = 100

DeliveryStatus = Literal["pending", "delivered", "failed"]


@dataclass(frozen=True)
class Webhook:
    id: str
    origin: str
    """The rest of the URL is never shown, since it may hold a token."""
    events: list[str]
    created_at: datetime


@dataclass(frozen=True)
class Attempt:
    at: str
    status: int | None
    """None if the endpoint gave no answer, and `error` then says why."""
    error: str | None
    seconds: float


@dataclass(frozen=True)
class Delivery:
    id: str
    """Sent as `webhook-id`."""
    type: str
    status: DeliveryStatus
    created_at: datetime
    next_attempt_at: datetime | None
    attempts: list[Attempt]
    payload: Json


@dataclass(frozen=True, slots=True)
class LeasedDelivery:
    id: int
    public_id: str
    webhook: int
    lease: str
    body: bytes
    failures: int
    age: timedelta
    sealed_url: bytes
    sealed_secret: bytes


_WEBHOOK = "public_id, origin, events, created_at"
_DELIVERY = "public_id, type, status, created_at, CASE WHEN status = 'pending' THEN due_at END, attempts, body"


def _delivery(row: Row) -> Delivery:
    return Delivery(row[0], row[1], row[2], row[3], row[4], [Attempt(**each) for each in row[5]], loads(row[6]))


async def lock_and_count(sql: Sql, company: int) -> int:
    await sql.execute("SELECT FROM companies WHERE id = $1 FOR NO KEY UPDATE", company)
    return int(await sql.fetchval("SELECT count(*) FROM webhooks WHERE company_id = $1", company))


async def add_webhook(sql: Sql, company: int, origin: str, url: bytes, secret: bytes, events: Sequence[str]) -> Webhook:
    (row,) = await sql.fetch(
        f"""INSERT INTO webhooks (public_id, company_id, origin, url, secret, events)
            VALUES ($1, $2, $3, $4, $5, $6) RETURNING {_WEBHOOK}""",
        *(new_id("wh"), company, origin, url, secret, events),
    )
    return Webhook(*row)


async def find_webhook(sql: Sql, company: int, public_id: str, *, lock: bool) -> tuple[int, Webhook] | None:
    row = await sql.fetchrow(
        f"""SELECT id, {_WEBHOOK} FROM webhooks WHERE company_id = $1 AND public_id = $2
            {"FOR NO KEY UPDATE" if lock else ""}""",
        *(company, public_id),
    )
    return (row[0], Webhook(*row[1:])) if row else None


async def list_webhooks(sql: Sql, company: int, after: int, limit: int) -> list[tuple[int, Webhook]]:
    rows = await sql.fetch(
        f"SELECT id, {_WEBHOOK} FROM webhooks WHERE company_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        *(company, after, limit),
    )
    return [(row[0], Webhook(*row[1:])) for row in rows]


async def set_url(sql: Sql, webhook: int, origin: str, url: bytes) -> None:
    await sql.execute("UPDATE webhooks SET origin = $2, url = $3 WHERE id = $1", webhook, origin, url)


async def set_events(sql: Sql, webhook: int, events: Sequence[str]) -> None:
    await sql.execute("UPDATE webhooks SET events = $2 WHERE id = $1", webhook, events)


async def set_secret(sql: Sql, webhook: int, secret: bytes) -> None:
    await sql.execute("UPDATE webhooks SET secret = $2 WHERE id = $1", webhook, secret)


async def delete_webhook(sql: Sql, webhook: int) -> None:
    await sql.execute("DELETE FROM webhooks WHERE id = $1", webhook)


async def queue_for_subscribers(sql: Sql, company: int, type: str, body: bytes, contact_id: str | None) -> bool:
    # The lock passes over a webhook that is being deleted, where the foreign key would fail the caller's transaction.
    done = await sql.execute(
        """INSERT INTO deliveries (public_id, webhook_id, type, body, contact_id)
           SELECT 'msg_' || replace(gen_random_uuid()::text, '-', ''), id, $2::text, $3, $4
           FROM webhooks WHERE company_id = $1 AND $2::text = ANY(events) FOR KEY SHARE""",
        *(company, type, body, contact_id),
    )
    return done != "INSERT 0 0"


async def queue_for(sql: Sql, webhook: int, type: str, body: bytes) -> Delivery:
    (row,) = await sql.fetch(
        f"INSERT INTO deliveries (public_id, webhook_id, type, body) VALUES ($1, $2, $3, $4) RETURNING {_DELIVERY}",
        *(new_id("msg"), webhook, type, body),
    )
    return _delivery(row)


async def queue_again(sql: Sql, webhook: int, public_id: str) -> Delivery | None:
    """One that is being sent keeps its lease."""
    row = await sql.fetchrow(
        f"""UPDATE deliveries SET status = 'pending', failures = 0, queued_at = now(),
                due_at = CASE WHEN lease IS NULL THEN now() ELSE due_at END
            WHERE webhook_id = $1 AND public_id = $2 RETURNING {_DELIVERY}""",
        *(webhook, public_id),
    )
    return _delivery(row) if row else None


async def list_deliveries(
    sql: Sql, webhook: int, status: DeliveryStatus | None, before: int, limit: int
) -> list[tuple[int, Delivery]]:
    rows = await sql.fetch(
        f"""SELECT {_DELIVERY}, id FROM deliveries
            WHERE webhook_id = $1 AND ($2::text IS NULL OR status = $2) AND id < $3 ORDER BY id DESC LIMIT $4""",
        *(webhook, status, before, limit),
    )
    return [(row["id"], _delivery(row)) for row in rows]


async def webhooks_with_deliveries_due(sql: Sql) -> list[int]:
    """It reads one index entry for each webhook that has any pending, however long the backlog."""
    rows = await sql.fetch(
        """WITH RECURSIVE first AS (
               (SELECT webhook_id, due_at FROM deliveries WHERE status = 'pending' ORDER BY 1, 2 LIMIT 1)
               UNION ALL
               SELECT next.* FROM first, LATERAL (
                   SELECT webhook_id, due_at FROM deliveries
                   WHERE status = 'pending' AND webhook_id > first.webhook_id ORDER BY 1, 2 LIMIT 1) next)
           SELECT webhook_id FROM first WHERE due_at <= now() ORDER BY due_at"""
    )
    return [row[0] for row in rows]


async def lease(sql: Sql, wanted: Mapping[int, int], seconds: float) -> list[LeasedDelivery]:
    """`wanted` is the most to take of each webhook's."""
    rows = await sql.fetch(
        """WITH taken AS MATERIALIZED (
               SELECT due.id FROM unnest($1::bigint[], $2::int[]) AS wanted (webhook, most), LATERAL (
                   SELECT id FROM deliveries WHERE status = 'pending' AND webhook_id = webhook AND due_at <= now()
                   ORDER BY due_at LIMIT most FOR UPDATE SKIP LOCKED) due)
           UPDATE deliveries d SET lease = $3, due_at = now() + make_interval(secs => $4)
           FROM webhooks w WHERE d.id = ANY(ARRAY(SELECT id FROM taken)) AND w.id = d.webhook_id
           RETURNING d.id, d.public_id, w.id, d.lease, d.body, d.failures, now() - d.queued_at, w.url, w.secret""",
        *(list(wanted), list(wanted.values()), new_id("lease"), seconds),
    )
    return [LeasedDelivery(*row) for row in rows]


async def end_attempt(sql: Sql, leased: LeasedDelivery, attempt: Attempt, status: DeliveryStatus, wait: float) -> None:
    """Changes nothing if the lease has passed to another worker."""
    await sql.execute(
        f"""UPDATE deliveries SET status = $3::text, lease = NULL, due_at = now() + make_interval(secs => $4),
                failures = failures + ($3::text <> 'delivered')::int,
                attempts = (attempts - (-{_MOST_ATTEMPTS_KEPT})) || $5::jsonb
            WHERE id = $1 AND lease = $2""",
        *(leased.id, leased.lease, status, wait, [attempt]),
    )


async def hand_back(sql: Sql, held: Sequence[LeasedDelivery]) -> None:
    await sql.execute(
        """UPDATE deliveries d SET lease = NULL, due_at = now()
           FROM unnest($1::bigint[], $2::text[]) AS held (id, lease) WHERE d.id = held.id AND d.lease = held.lease""",
        *([each.id for each in held], [each.lease for each in held]),
    )


async def erase_contact(sql: Sql, company: int, contact_id: str) -> None:
    """Deliveries that came of this contact's conversations go, sent or not."""
    await sql.execute(
        """DELETE FROM deliveries d USING webhooks w
           WHERE w.id = d.webhook_id AND w.company_id = $1 AND d.contact_id = $2""",
        *(company, contact_id),
    )


async def sweep(sql: Sql) -> None:
    await sql.execute("DELETE FROM deliveries WHERE queued_at < now() - $1::interval AND status <> 'pending'", LOG_KEPT)
