"""Idempotency keys. Whoever is answering a request holds a lease on its key, and leaves the answer there."""

from dataclasses import dataclass
from datetime import timedelta

from greenroom.store.base.database import Sql

KEPT = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class Claim:
    digest: bytes
    request_digest: bytes
    company: int | None
    lease: str


@dataclass(frozen=True, slots=True)
class EarlierTry:
    request_digest: bytes
    sealed_answer: bytes | None


async def take(sql: Sql, claim: Claim, seconds: float) -> bool:
    """True if the key was free: new, expired, or left unanswered by a process that went silent."""
    taken = await sql.fetchval(
        """INSERT INTO idempotency_keys AS k (digest, request_digest, company_id, lease, lease_until)
           VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))
           ON CONFLICT (digest) DO UPDATE SET request_digest = $2, lease = $4, lease_until = excluded.lease_until,
               answer = NULL, contact_id = NULL, created_at = now()
           WHERE k.created_at < now() - $6::interval OR (k.answer IS NULL AND k.lease_until < now())
           RETURNING true""",
        *(claim.digest, claim.request_digest, claim.company, claim.lease, seconds, KEPT),
    )
    return bool(taken)


async def earlier_try(sql: Sql, claim: Claim) -> EarlierTry | None:
    """An answer counts once the lease is over. Until then its holder may still put a better one."""
    query = """SELECT request_digest, CASE WHEN lease_until <= now() THEN answer END
               FROM idempotency_keys WHERE digest = $1"""
    row = await sql.fetchrow(query, claim.digest)
    return EarlierTry(*row) if row else None


async def renew(sql: Sql, claim: Claim, seconds: float) -> None:
    await sql.execute(
        "UPDATE idempotency_keys SET lease_until = now() + make_interval(secs => $3) WHERE digest = $1 AND lease = $2",
        *(claim.digest, claim.lease, seconds),
    )


async def set_contact(sql: Sql, claim: Claim, contact_id: str) -> None:
    query = "UPDATE idempotency_keys SET contact_id = $3 WHERE digest = $1 AND lease = $2"
    await sql.execute(query, claim.digest, claim.lease, contact_id)


async def keep_meanwhile(sql: Sql, claim: Claim, sealed: bytes) -> bool:
    query = "UPDATE idempotency_keys SET answer = $3 WHERE digest = $1 AND lease = $2 RETURNING true"
    return bool(await sql.fetchval(query, claim.digest, claim.lease, sealed))


async def keep_answer(sql: Sql, claim: Claim, sealed: bytes) -> None:
    await sql.execute(
        "UPDATE idempotency_keys SET answer = $3, lease = '', lease_until = now() WHERE digest = $1 AND lease = $2",
        *(claim.digest, claim.lease, sealed),
    )


async def release(sql: Sql, claim: Claim) -> None:
    """A key whose work was stored stays, and gives its answer when the lease lapses."""
    query = "DELETE FROM idempotency_keys WHERE digest = $1 AND lease = $2 AND answer IS NULL"
    await sql.execute(query, claim.digest, claim.lease)


async def erase_contact(sql: Sql, company: int, contact_id: str) -> None:
    await sql.execute("DELETE FROM idempotency_keys WHERE company_id = $1 AND contact_id = $2", company, contact_id)


async def sweep(sql: Sql) -> None:
    await sql.execute("DELETE FROM idempotency_keys WHERE created_at < now() - $1::interval", KEPT)
