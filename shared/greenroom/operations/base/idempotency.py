"""This module makes a request take effect once, however often and wherever it is sent.

A request with an `Idempotency-Key` leases its key before any work. An OpenAI client retries with no key, so such a
request is known by its content, and is written down only if it comes to have effects.
"""

import asyncio
import hmac
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from time import monotonic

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


@dataclass(frozen=True, slots=True)
class SentRequest:
    """What tells one request from another."""

    company: int | None
    credential: str = field(repr=False)
    path: str
    key: str
    content: bytes


class AlreadyTried(Exception):
    """Another try of this keyless request has had effects, so this one must have none."""

    def __init__(self, claims: list[Claim]) -> None:
        self.claims = claims


@dataclass(slots=True)
class Keyless:
    """What is known of a request that has no key."""

    retry_of_last_seconds: float | None
    """For a client's automatic retry, how long ago its first try may have been sent."""
    began: float = field(default_factory=monotonic)
    contact_id: str | None = None


@dataclass(slots=True)
class Attempt:
    """One attempt at a request that may be retried."""

    claim: Claim
    fallback_answer: Callable[[object], bytes]
    """Builds, from the work that was stored, the answer that retries get if this attempt dies before it has one."""
    answer: bytes | None = None
    """An earlier attempt's answer. If there is none, do the work, and set this unless a retry should do it again."""
    keyless: Keyless | None = None
    is_leased: bool = True
    """False for a keyless request until it has effects."""


CURRENT_ATTEMPT: ContextVar[Attempt | None] = ContextVar("idempotent_attempt", default=None)
"""The attempt of the current request, if its retries can be recognised."""


async def link_to_contact(services: Services, contact_id: str) -> None:
    """Link the request's key to a contact, so that erasing the contact erases the key and any answer.

    Call this before doing the work.
    """
    if (attempt := CURRENT_ATTEMPT.get()) is None:
        return
    if attempt.keyless:
        attempt.keyless.contact_id = contact_id
    else:
        await idempotency.set_contact(services.db, attempt.claim, contact_id)


async def _refuse_other_tries(sql: Sql, claim: Claim, keyless: Keyless) -> None:
    seconds = keyless.retry_of_last_seconds
    tries = await idempotency.keyless_tries(sql, claim.request_digest, seconds or monotonic() - keyless.began)
    # A first try gives way only to a retry that overtook it. Other first tries are messages of their own.
    if claims := [replace(claim, digest=each.digest) for each in tries if seconds or each.was_retry]:
        raise AlreadyTried(claims)


async def refuse_if_already_tried(sql: Sql) -> None:
    """Raise AlreadyTried if the current request is a keyless retry of a try that had effects."""
    attempt = CURRENT_ATTEMPT.get()
    if attempt and attempt.keyless and attempt.keyless.retry_of_last_seconds:
        await _refuse_other_tries(sql, attempt.claim, attempt.keyless)


def attempt_to_record(*, has_effects: bool) -> Attempt | None:
    """Return the current attempt if `record_done` must be called for the work that is about to be stored."""
    attempt = CURRENT_ATTEMPT.get()
    return attempt if attempt and (attempt.is_leased or has_effects) else None


async def record_done(services: Services, sql: Sql, attempt: Attempt, done: object) -> bool:
    """Store the fallback answer, so that no retry does the work again. Return False if the key's lease was lost.

    Call this in the transaction that stores the work.
    """
    if attempt.keyless and not attempt.is_leased:
        claim = attempt.claim
        await idempotency.lock_request(sql, claim.request_digest)
        await _refuse_other_tries(sql, claim, attempt.keyless)
        attempt.is_leased = await idempotency.take(sql, claim, services.settings.lease_seconds)
        if attempt.keyless.contact_id is not None:
            await idempotency.set_contact(sql, claim, attempt.keyless.contact_id)
    return await idempotency.store_provisional_answer(
        sql, attempt.claim, services.vault.seal(attempt.fallback_answer(done))
    )


async def record_nothing_done(sql: Sql) -> None:
    """Take back `record_done`, so that a retry does the work."""
    if attempt := attempt_to_record(has_effects=False):
        await idempotency.store_provisional_answer(sql, attempt.claim, None)


async def _claim_for(sent: SentRequest) -> Claim:
    """Return the claim that identifies a request and its idempotency key.

    Both digests are keyed by the caller's credential, so the database cannot be used to confirm a guess at a request.
    """
    secret = key_digest(f"idempotency {sent.credential}")
    return Claim(
        digest=hmac.digest(secret, dumps([sent.path, sent.key]), "sha256"),
        request_digest=await offload(len(sent.content), lambda: hmac.digest(secret, sent.content, "sha256")),
        company=sent.company,
        lease=new_id("lease"),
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


async def _renew_forever(services: Services, attempt: Attempt) -> None:
    while True:
        await asyncio.sleep(services.settings.lease_seconds / 4)
        if attempt.is_leased:
            with suppress(*UNREACHABLE):
                await idempotency.renew(services.db, attempt.claim, services.settings.lease_seconds)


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
    services: Services, sent: SentRequest, fallback_answer: Callable[[object], bytes]
) -> AsyncIterator[Attempt]:
    """Enter an attempt at a request. Only one at a time is let in for a key, across all processes.

    No database connection is held while the block runs.
    """
    claim = await _claim_for(sent)
    if sealed := await _wait_for_answer_or_lease(services, claim):
        yield Attempt(claim, fallback_answer, await offload(len(sealed), lambda: services.vault.open(sealed)))
        return
    async with _running(services, Attempt(claim, fallback_answer)) as attempt:
        yield attempt


@asynccontextmanager
async def attempt_keyless_request(
    services: Services, sent: SentRequest, fallback_answer: Callable[[object], bytes], keyless: Keyless
) -> AsyncIterator[Attempt]:
    """Enter an attempt at a request that has no key. It costs no query unless it is a retry or has effects."""
    claim = await _claim_for(sent)
    kind = idempotency.RETRY if keyless.retry_of_last_seconds else idempotency.FIRST_TRY
    own = replace(claim, digest=claim.request_digest + kind + secrets.token_bytes(12))
    async with _running(services, Attempt(own, fallback_answer, keyless=keyless, is_leased=False)) as attempt:
        yield attempt


async def wait_for_answer(services: Services, claim: Claim) -> bytes | None:
    """Return the answer of the try that has this claim's digest, once it ends. None means that it left nothing."""
    with services.signals.listening(_topic(claim)) as answered:
        while (earlier := await idempotency.earlier_try(services.db, claim)) and earlier.is_running:
            await wait_for_event(answered, POLL_SECONDS)
    if sealed := earlier and earlier.sealed_answer:
        return await offload(len(sealed), lambda: services.vault.open(sealed))
    return None


@asynccontextmanager
async def _running(services: Services, attempt: Attempt) -> AsyncIterator[Attempt]:
    renewing = asyncio.create_task(_renew_forever(services, attempt))
    outer = CURRENT_ATTEMPT.set(attempt)
    try:
        yield attempt
    finally:
        CURRENT_ATTEMPT.reset(outer)
        try:
            if attempt.is_leased:
                await _finish_attempt(services, attempt.claim, attempt)
        finally:
            renewing.cancel()
            await asyncio.wait([renewing])
        if attempt.is_leased:
            services.signals.announce(_topic(attempt.claim))
