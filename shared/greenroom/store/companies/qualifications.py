"""Queries on how a company's judges did on the known-answer set. Whoever is examining a judge holds a lease on it."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.store.base.database import Sql
from greenroom.store.tables.companies import judge_qualifications

KEPT = timedelta(hours=24)

_row = judge_qualifications.c


@dataclass(frozen=True, slots=True)
class Claim:
    company: int
    digest: bytes
    """A hash of the judge's model settings."""
    holder: str


_IS_THE_JUDGE = sa.and_(_row.company_id == bindparam("company"), _row.digest == bindparam("judge"))
_MISTAKES = sa.select(_row.mistakes).where(_IS_THE_JUDGE, _row.expires_at > func.now())


async def remembered_mistakes(sql: Sql, claim: Claim) -> list[str] | None:
    """Return the judge's mistakes, which are none if it qualified, or None if no result is remembered."""
    mistakes: list[str] | None = await sql.scalar(_MISTAKES, company=claim.company, judge=claim.digest)
    return mistakes


async def take(sql: Sql, claim: Claim, seconds: float) -> bool:
    """Lease the judge, and return whether it was free: it has no current result, and nobody is examining it."""
    lease = {"holder": claim.holder, "mistakes": sa.null(), "expires_at": func.now() + timedelta(seconds=seconds)}
    new = insert(judge_qualifications).values(company_id=claim.company, digest=claim.digest, **lease)
    taken = new.on_conflict_do_update(
        index_elements=[_row.company_id, _row.digest], set_=lease, where=_row.expires_at <= func.now()
    )
    return bool(await sql.execute(taken))


async def hold(sql: Sql, claim: Claim, seconds: float) -> None:
    """Make the lease last for this long from now. Zero gives it up. It does nothing once there is a result."""
    held = judge_qualifications.update().where(_IS_THE_JUDGE, _row.holder == claim.holder, _row.mistakes.is_(None))
    renewed = held.values(expires_at=func.now() + timedelta(seconds=seconds))
    await sql.execute(renewed, company=claim.company, judge=claim.digest)


async def remember(sql: Sql, claim: Claim, mistakes: list[str]) -> None:
    """Store a result. If a lease lapsed and two processes examined the judge, the one that found mistakes stands."""
    replaceable = sa.true() if mistakes else _row.mistakes.is_(None)
    result = judge_qualifications.update().where(_IS_THE_JUDGE, replaceable)
    stored = result.values(mistakes=mistakes, expires_at=func.now() + KEPT)
    await sql.execute(stored, company=claim.company, judge=claim.digest)


async def sweep(sql: Sql) -> None:
    # A row whose lease has only just lapsed may still get its result.
    await sql.execute(judge_qualifications.delete().where(_row.expires_at < func.now() - KEPT))
