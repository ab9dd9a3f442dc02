"""Queries on ElevenLabs' test invocations. One has the id of its first run, and lasts as long as all its runs do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql, from_row
from greenroom.store.runs.runs import SELECT_RUNS, StoredRun, run_from
from greenroom.store.tables.elevenlabs import invocation_runs, invocations
from greenroom.store.tables.runs import runs


class Invocation(NamedTuple):
    id: int
    public_id: str
    agent_ref: str
    """The agent's id on these routes."""
    name: str | None
    repeat_count: int


class Part(NamedTuple):
    """What an invocation stores about one of its runs."""

    version: str | None
    tests: bytes
    """The tests as JSON, by position in the run."""
    definitions: bytes
    """Their definitions, likewise. It is empty where it was too large to be read."""
    replaces: list[int] | None


@dataclass(frozen=True, slots=True)
class Filters:
    agent_id: str | None = None
    test_id: str | None = None
    version_id: str | None = None
    search: str | None = None
    start_time: int | None = None
    end_time: int | None = None


_parts = invocation_runs.c
# With a run missing, its failures would be missing too, so such an invocation is left out.
_HAS_ALL_RUNS = (
    invocations.c.run_count
    == sa.select(func.count()).where(_parts.invocation_id == invocations.c.run_id).scalar_subquery()
)
_INVOCATIONS = (
    sa.select(
        invocations.c.run_id.label("id"),
        runs.c.public_id,
        invocations.c.agent_ref,
        invocations.c.name,
        invocations.c.repeat_count,
    )
    .join_from(invocations, runs)
    .where(invocations.c.company_id == bindparam("company"), _HAS_ALL_RUNS)
)


async def add(sql: Sql, run: StoredRun, agent_ref: str, name: str | None, repeat: int, tests: Sequence[str]) -> None:
    await sql.execute(
        insert(invocations).values(
            run_id=run.id, company_id=run.company, agent_ref=agent_ref, name=name, repeat_count=repeat, test_ids=tests
        )
    )


async def add_part(sql: Sql, invocation: int, run: int, part: Part) -> None:
    count = invocations.update().where(invocations.c.run_id == invocation).values(run_count=invocations.c.run_count + 1)
    await sql.execute(
        insert(invocation_runs).values(invocation_id=invocation, run_id=run, **part._asdict()).add_cte(count.cte())
    )


async def rename(sql: Sql, invocation: int, name: str | None) -> None:
    await sql.execute(invocations.update().where(invocations.c.run_id == invocation).values(name=name))


_FIND = _INVOCATIONS.where(runs.c.public_id == bindparam("public_id"))


async def find(sql: Sql, company: int, public_id: str) -> Invocation | None:
    row = await sql.first(_FIND, company=company, public_id=public_id)
    return from_row(Invocation, row) if row else None


async def list_invocations(sql: Sql, company: int, wanted: Filters, before: int, limit: int) -> list[Invocation]:
    query = _INVOCATIONS.where(invocations.c.run_id < before)
    second = func.floor(sa.extract("epoch", runs.c.created_at), type_=sa.BigInteger)
    if wanted.agent_id is not None:
        query = query.where(invocations.c.agent_ref == wanted.agent_id)
    if wanted.test_id is not None:
        query = query.where(sa.literal(wanted.test_id) == sa.any_(invocations.c.test_ids))
    if wanted.version_id is not None:
        query = query.where(
            sa.exists().where(_parts.run_id == invocations.c.run_id, _parts.version == wanted.version_id)
        )
    if wanted.search is not None:
        searched = func.lower(func.concat(invocations.c.name, " ", runs.c.public_id))
        query = query.where(func.strpos(searched, func.lower(wanted.search)) > 0)
    if wanted.start_time is not None:
        query = query.where(second >= wanted.start_time)
    if wanted.end_time is not None:
        query = query.where(second <= wanted.end_time)
    rows = await sql.all(query.order_by(invocations.c.run_id.desc()).limit(limit), company=company)
    return [from_row(Invocation, row) for row in rows]


_RUNS_OF = (
    SELECT_RUNS.join(invocation_runs, _parts.run_id == runs.c.id)
    .where(_parts.invocation_id == bindparam("invocation"))
    .order_by(runs.c.id)
)


async def runs_of(sql: Sql, invocation: int) -> list[StoredRun]:
    """List the invocation's runs, the earliest first."""
    return [run_from(row) for row in await sql.all(_RUNS_OF, invocation=invocation)]


_PART = sa.select(
    _parts.version,
    sa.case((bindparam("with_tests", type_=sa.Boolean), _parts.tests), else_=b"[]").label("tests"),
    sa.case((func.octet_length(_parts.definitions) <= bindparam("most_bytes"), _parts.definitions), else_=b"").label(
        "definitions"
    ),
    _parts.replaces,
).where(_parts.run_id == bindparam("run"))


async def part_of(sql: Sql, run: int, *, definition_bytes: int = 0, with_tests: bool = True) -> Part | None:
    row = await sql.first(_PART, run=run, most_bytes=definition_bytes, with_tests=with_tests)
    return from_row(Part, row) if row else None


# OFFSET 0 keeps the planner to one index range for each run.
_RECORDS = sa.text("""
    SELECT id, (SELECT record FROM trials WHERE id = sized.id) AS record FROM (
        SELECT id, sum(size) OVER (ORDER BY status = 'passed', run DESC, id) AS so_far
        FROM unnest(CAST(:runs AS bigint[])) AS run, LATERAL (
            SELECT id, status, octet_length(record) AS size FROM trials
            WHERE id BETWEEN run << 32 AND (run << 32) + :last_offset AND record IS NOT NULL OFFSET 0) own
    ) sized WHERE so_far <= :most_bytes""")


async def records(sql: Sql, runs: Sequence[int], most_bytes: int) -> dict[int, bytes]:
    """Return as many trials' records as fit. Trials that did not pass come first, and then the latest runs."""
    rows = await sql.all(_RECORDS, runs=runs, last_offset=trial_ids.span_of(0)[1], most_bytes=most_bytes)
    return {row["id"]: row["record"] for row in rows}
