"""This module makes a request with an `Idempotency-Key` take effect once, however often and wherever it is sent."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import structlog

from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault
from greenroom.core.jsons import dumps
from greenroom.operations.base.access import key_digest
from greenroom.operations.base.services import Services
from greenroom.store.base import idempotency
from greenroom.store.base.database import UNREACHABLE, Sql, new_id
from greenroom.store.base.idempotency import Claim
from greenroom.store.base.signals import wait_for_event

POLL_SECONDS = 0.25
_log = structlog.get_logger()


@dataclass(slots=True)
class Attempt:
    """One attempt at a request that has an idempotency key."""

    claim: Claim
    fallback_answer: Callable[[object], bytes]
    """Builds, from the work that was stored, the answer that retries get if this attempt dies before it has one."""
    answer: bytes | None = None
    """An earlier attempt's answer. If there is none, do the work, and set this unless a retry should do it again."""


CURRENT_ATTEMPT: ContextVar[Attempt | None] = ContextVar("idempotent_attempt", default=None)
"""The attempt of the current request, if it has an idempotency key."""


async def link_to_contact(services: Services, contact_id: str) -> None:
    """Link the request's key to a contact, so that erasing the contact erases the key and any answer.

    Call this before doing the work.
    """
    if attempt := CURRENT_ATTEMPT.get():
        await idempotency.set_contact(services.db, attempt.claim, contact_id)


async def record_done(services: Services, sql: Sql, attempt: Attempt, done: object) -> bool:
    """Store the fallback answer, so that no retry does the work again. Return False if the key's lease was lost.

    Call this in the transaction that stores the work.
    """
    return await idempotency.store_provisional_answer(
        sql, attempt.claim, services.vault.seal(attempt.fallback_answer(done))
    )


def claim_for(company: int | None, credential: str, path: str, key: str, request: bytes) -> Claim:
    """Return the claim that identifies a request and its idempotency key.

    Both digests are keyed by the caller's credential, so the database cannot be used to confirm a guess at a request.
    """
    secret = key_digest(f"idempotency {credential}")
    digest = hmac.digest(secret, dumps([path, key]), "sha256")
    return Claim(
        digest=digest, request_digest=hmac.digest(secret, request, "sha256"), company=company, lease=new_id("lease")
    )


def _topic(claim: Claim) -> str:
    return f"answered {claim.digest.hex()}"


async def _wait_for_answer_or_lease(services: Services, claim: Claim) -> bytes | None:
    """Return an earlier attempt's sealed answer, or None once this attempt holds the key's lease."""
    with services.signals.listening(_topic(claim)) as answered:
        while not await idempotency.take(services.db, claim, services.settings.lease_seconds):
            if (earlier := await idempotency.earlier_try(services.db, claim)) is None:
                continue
            if earlier.request_digest != claim.request_digest:
                message = "This `Idempotency-Key` was used with another body or query. Give each request its own key."
                raise BadInput("idempotency_key_reused", [Fault("", message)])
            if earlier.sealed_answer:
                return earlier.sealed_answer
            await wait_for_event(answered, POLL_SECONDS)
    return None


async def _renew_forever(services: Services, claim: Claim) -> None:
    while True:
        await asyncio.sleep(services.settings.lease_seconds / 4)
        with suppress(*UNREACHABLE):
            await idempotency.renew(services.db, claim, services.settings.lease_seconds)


async def _finish_attempt(services: Services, claim: Claim, attempt: Attempt) -> None:
    """Store the attempt's answer, or release the key if it has none."""
    if (answer := attempt.answer) is None:
        with suppress(*UNREACHABLE):  # The lease lapses by itself.
            await idempotency.release(services.db, claim)
        return
    sealed = await offload(len(answer), lambda: services.vault.seal(answer))
    # The work is done, so it is worth waiting through a restart of Postgres to store its answer.
    for _ in range(round(services.settings.lease_seconds / POLL_SECONDS) + 1):
        with suppress(*UNREACHABLE):
            await idempotency.store_final_answer(services.db, claim, sealed)
            return
        await asyncio.sleep(POLL_SECONDS)
    _log.warning("postgres is unreachable; an answer was not kept under its idempotency key")


@asynccontextmanager
async def attempt_request(
    services: Services, claim: Claim, fallback_answer: Callable[[object], bytes]
) -> AsyncIterator[Attempt]:
    """Enter an attempt at a request. Only one at a time is let in for a key, across all processes.

    No database connection is held while the block runs.
    """
    if sealed := await _wait_for_answer_or_lease(services, claim):
        yield Attempt(claim, fallback_answer, await offload(len(sealed), lambda: services.vault.open(sealed)))
        return
    attempt, renewing = Attempt(claim, fallback_answer), asyncio.create_task(_renew_forever(services, claim))
    outer = CURRENT_ATTEMPT.set(attempt)
    try:
        yield attempt
    finally:
        CURRENT_ATTEMPT.reset(outer)
        try:
            await _finish_attempt(services, claim, attempt)
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])
        services.signals.announce(_topic(claim))
