"""Doing a request once, however often and wherever it is sent."""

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
from greenroom.store.base.signals import until

POLL_SECONDS = 0.25
_log = structlog.get_logger()


@dataclass(slots=True)
class Try:
    claim: Claim
    if_cut_short: Callable[[object], bytes]
    """From what was done, the answer for retries should this try die before it has one."""
    answer: bytes | None = None
    """An earlier try's. If there is none, do the work, and set this unless a retry should do it again."""


CURRENT: ContextVar[Try | None] = ContextVar("try", default=None)
"""That of the request at hand, if it has a key."""


async def tie_to_contact(services: Services, contact_id: str) -> None:
    """Call it before the work. Erasing the contact then erases the key, and no answer can be kept under it."""
    if this := CURRENT.get():
        await idempotency.set_contact(services.db, this.claim, contact_id)


async def record_done(services: Services, sql: Sql, this: Try, done: object) -> bool:
    """Call it in the transaction that stores the work, so that no retry does it again. False if the key was lost."""
    return await idempotency.keep_meanwhile(sql, this.claim, services.vault.seal(this.if_cut_short(done)))


def claim_for(company: int | None, credential: str, path: str, key: str, request: bytes) -> Claim:
    """Both digests are keyed by the caller's credential, so the database cannot confirm a guess at a request."""
    secret = key_digest(f"idempotency {credential}")
    digest = hmac.digest(secret, dumps([path, key]), "sha256")
    return Claim(digest, hmac.digest(secret, request, "sha256"), company, new_id("lease"))


def _topic(claim: Claim) -> str:
    return f"answered {claim.digest.hex()}"


async def _answer_or_lease(services: Services, claim: Claim) -> bytes | None:
    with services.signals.listening(_topic(claim)) as answered:
        while not await idempotency.take(services.db, claim, services.settings.lease_seconds):
            if (earlier := await idempotency.earlier_try(services.db, claim)) is None:
                continue
            if earlier.request_digest != claim.request_digest:
                message = "This `Idempotency-Key` was used with another body or query. Give each request its own key."
                raise BadInput("idempotency_key_reused", [Fault("", message)])
            if earlier.sealed_answer:
                return earlier.sealed_answer
            await until(answered, POLL_SECONDS)
    return None


async def _renew_forever(services: Services, claim: Claim) -> None:
    while True:
        await asyncio.sleep(services.settings.lease_seconds / 4)
        with suppress(*UNREACHABLE):
            await idempotency.renew(services.db, claim, services.settings.lease_seconds)


async def _settle(services: Services, claim: Claim, this: Try) -> None:
    if (answer := this.answer) is None:
        with suppress(*UNREACHABLE):  # The lease lapses by itself.
            await idempotency.release(services.db, claim)
        return
    sealed = await offload(len(answer), lambda: services.vault.seal(answer))
    # The work is done, so it is worth waiting out a restart of Postgres to say so.
    for _ in range(round(services.settings.lease_seconds / POLL_SECONDS) + 1):
        with suppress(*UNREACHABLE):
            await idempotency.keep_answer(services.db, claim, sealed)
            return
        await asyncio.sleep(POLL_SECONDS)
    _log.warning("postgres is unreachable; an answer was not kept under its idempotency key")


@asynccontextmanager
async def trying(services: Services, claim: Claim, if_cut_short: Callable[[object], bytes]) -> AsyncIterator[Try]:
    """One try at a time gets in for a key, across all processes. No connection is held meanwhile."""
    if sealed := await _answer_or_lease(services, claim):
        yield Try(claim, if_cut_short, await offload(len(sealed), lambda: services.vault.open(sealed)))
        return
    this, renewing = Try(claim, if_cut_short), asyncio.create_task(_renew_forever(services, claim))
    outer = CURRENT.set(this)
    try:
        yield this
    finally:
        CURRENT.reset(outer)
        try:
            await _settle(services, claim, this)
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])
        services.signals.announce(_topic(claim))
