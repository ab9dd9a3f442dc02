"""Queries on idempotency keys. The process that answers a request holds a lease on its key, and stores the answer."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.store.base.database import Sql, from_row
from greenroom.store.tables.companies import idempotency_keys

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
    is_running: bool


_keys = idempotency_keys.c
_LEASE_END = func.now() + bindparam("duration", type_=sa.Interval)
_IS_HELD = sa.and_(_keys.digest == bindparam("key"), _keys.lease == bindparam("holder"))
_UPDATE_HELD = idempotency_keys.update().where(_IS_HELD)

_NEW = insert(idempotency_keys).values(digest=bindparam("digest"), lease_until=_LEASE_END)
_TAKE = _NEW.on_conflict_do_update(
    index_elements=[_keys.digest],
    set_={
        "request_digest": _NEW.excluded.request_digest,
        "lease": _NEW.excluded.lease,
        "lease_until": _NEW.excluded.lease_until,
        "answer": sa.null(),
        "contact_id": sa.null(),
        "created_at": func.now(),
    },
    where=sa.or_(_keys.created_at < func.now() - KEPT, sa.and_(_keys.answer.is_(None), _keys.lease_until < func.now())),
)


async def take(sql: Sql, claim: Claim, seconds: float) -> bool:
    """Lease the key, and return whether it was free: new, expired, or left unanswered by a process that stopped."""
    taken = await sql.execute(
        _TAKE,
        digest=claim.digest,
        request_digest=claim.request_digest,
        company_id=claim.company,
        lease=claim.lease,
        duration=timedelta(seconds=seconds),
    )
    return bool(taken)


_EARLIER_TRY = sa.select(
    _keys.request_digest,
    sa.case((_keys.lease_until <= func.now(), _keys.answer)).label("sealed_answer"),
    (_keys.lease_until > func.now()).label("is_running"),
).where(_keys.digest == bindparam("key"))


async def earlier_try(sql: Sql, claim: Claim) -> EarlierTry | None:
    """Find the earlier request with this key. Its answer counts once the lease is over, since it may be replaced."""
    row = await sql.first(_EARLIER_TRY, key=claim.digest)
    return from_row(EarlierTry, row) if row else None


@dataclass(frozen=True, slots=True)
class KeylessTry:
    """A try that came with no key, and had effects."""

    digest: bytes
    was_retry: bool


FIRST_TRY, RETRY = b"\x00", b"\x01"
"""A keyless try's digest is its request's digest, then one of these, then random bytes."""

_KEYLESS_TRIES = sa.select(_keys.digest).where(
    _keys.digest > bindparam("first"),
    _keys.digest < bindparam("last"),
    _keys.answer.is_not(None),
    _keys.created_at > func.clock_timestamp() - bindparam("within", type_=sa.Interval),
)


async def keyless_tries(sql: Sql, request_digest: bytes, seconds: float) -> list[KeylessTry]:
    """Find the tries of this very request whose effects began in the last `seconds`."""
    within = timedelta(seconds=min(seconds, KEPT.total_seconds()))
    found = await sql.scalars(_KEYLESS_TRIES, first=request_digest, last=request_digest + b"\xff", within=within)
    return [KeylessTry(digest, digest.startswith(request_digest + RETRY)) for digest in found]


_LOCK_REQUEST = sa.select(func.pg_advisory_xact_lock(bindparam("number", type_=sa.BigInteger)))


async def lock_request(sql: Sql, request_digest: bytes) -> None:
    """Keep other tries of this request waiting until the transaction ends."""
    await sql.execute(_LOCK_REQUEST, number=int.from_bytes(request_digest[:8], signed=True))


_RENEW = _UPDATE_HELD.values(lease_until=_LEASE_END)


async def renew(sql: Sql, claim: Claim, seconds: float) -> None:
    await sql.execute(_RENEW, key=claim.digest, holder=claim.lease, duration=timedelta(seconds=seconds))


async def set_contact(sql: Sql, claim: Claim, contact_id: str) -> None:
    await sql.execute(_UPDATE_HELD, key=claim.digest, holder=claim.lease, contact_id=contact_id)


async def store_provisional_answer(sql: Sql, claim: Claim, sealed: bytes | None) -> bool:
    """Store an answer to give if this process stops before the final one. Return whether the lease is still held."""
    return bool(await sql.execute(_UPDATE_HELD, key=claim.digest, holder=claim.lease, answer=sealed))


_END_LEASE = _UPDATE_HELD.values(lease="", lease_until=func.now())


async def store_final_answer(sql: Sql, claim: Claim, sealed: bytes) -> None:
    await sql.execute(_END_LEASE, key=claim.digest, holder=claim.lease, answer=sealed)


_RELEASE = idempotency_keys.delete().where(_IS_HELD, _keys.answer.is_(None))


async def release(sql: Sql, claim: Claim) -> None:
    """Free the key, unless it has an answer. Such a key stays, and gives that answer when the lease lapses."""
    await sql.execute(_RELEASE, key=claim.digest, holder=claim.lease)


async def erase_contact(sql: Sql, company: int, contact_id: str) -> None:
    await sql.execute(idempotency_keys.delete().where(_keys.company_id == company, _keys.contact_id == contact_id))


async def sweep(sql: Sql) -> None:
    await sql.execute(idempotency_keys.delete().where(_keys.created_at < func.now() - KEPT))
