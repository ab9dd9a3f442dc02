"""ElevenLabs' test invocations. One has the id of its first run, and lasts as long as all of its runs do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.runs import RUNS, StoredRun, run_from


class Invocation(NamedTuple):
    id: int
    public_id: str
    agent_ref: str
    """The agent's id on these routes."""
    name: str | None
    repeat_count: int


class Part(NamedTuple):
    """What one run is to its invocation."""

    version: str | None
    tests: bytes
    """JSON, by position in the run."""
    definitions: bytes
    """Likewise. It is empty where it was too large to be read."""
    replaces: list[int] | None


@dataclass(frozen=True, slots=True)
class Filters:
    agent_id: str | None = None
    test_id: str | None = None
    version_id: str | None = None
    search: str | None = None
    start_time: int | None = None
    end_time: int | None = None


# With a run missing, its failures would be missing too.
_WHOLE = """SELECT i.run_id, r.public_id, i.agent_ref, i.name, i.repeat_count
            FROM invocations i JOIN runs r ON r.id = i.run_id
            WHERE i.company_id = $1
              AND i.run_count = (SELECT count(*) FROM invocation_runs WHERE invocation_id = i.run_id)"""


async def add(sql: Sql, run: StoredRun, agent_ref: str, name: str | None, repeat: int, tests: Sequence[str]) -> None:
    await sql.execute(
        """INSERT INTO invocations (run_id, company_id, agent_ref, name, repeat_count, test_ids)
           VALUES ($1, $2, $3, $4, $5, $6)""",
        *(run.id, run.company, agent_ref, name, repeat, tests),
    )


async def add_part(sql: Sql, invocation: int, run: int, part: Part) -> None:
    await sql.execute(
        """WITH counted AS (UPDATE invocations SET run_count = run_count + 1 WHERE run_id = $1)
           INSERT INTO invocation_runs (invocation_id, run_id, version, tests, definitions, replaces)
           VALUES ($1, $2, $3, $4, $5, $6)""",
        *(invocation, run, *part),
    )


async def rename(sql: Sql, invocation: int, name: str | None) -> None:
    await sql.execute("UPDATE invocations SET name = $2 WHERE run_id = $1", invocation, name)


async def find(sql: Sql, company: int, public_id: str) -> Invocation | None:
    row = await sql.fetchrow(f"{_WHOLE} AND r.public_id = $2", company, public_id)
    return Invocation(*row) if row else None


async def newest(sql: Sql, company: int, wanted: Filters, before: int, limit: int) -> list[Invocation]:
    rows = await sql.fetch(
        f"""{_WHOLE} AND i.run_id < $2 AND ($4::text IS NULL OR i.agent_ref = $4)
            AND ($5::text IS NULL OR $5 = ANY (i.test_ids))
            AND ($6::text IS NULL OR EXISTS (SELECT FROM invocation_runs WHERE run_id = i.run_id AND version = $6))
            AND ($7::text IS NULL OR strpos(lower(concat(i.name, ' ', r.public_id)), lower($7)) > 0)
            AND ($8::bigint IS NULL OR floor(extract(epoch FROM r.created_at)) >= $8)
            AND ($9::bigint IS NULL OR floor(extract(epoch FROM r.created_at)) <= $9)
            ORDER BY i.run_id DESC LIMIT $3""",
        *(company, before, limit, wanted.agent_id, wanted.test_id, wanted.version_id, wanted.search),
        *(wanted.start_time, wanted.end_time),
    )
    return [Invocation(*row) for row in rows]


async def runs_of(sql: Sql, invocation: int) -> list[StoredRun]:
    """The earliest first."""
    query = f"{RUNS} JOIN invocation_runs p ON p.run_id = r.id WHERE p.invocation_id = $1 ORDER BY r.id"
    return [run_from(row) for row in await sql.fetch(query, invocation)]


async def part_of(sql: Sql, run: int, *, definition_bytes: int = 0, with_tests: bool = True) -> Part | None:
    row = await sql.fetchrow(
        """SELECT version, CASE WHEN $3 THEN tests ELSE '[]' END,
                  CASE WHEN octet_length(definitions) <= $2 THEN definitions ELSE '' END, replaces
           FROM invocation_runs WHERE run_id = $1""",
        *(run, definition_bytes, with_tests),
    )
    return Part(*row) if row else None


async def records(sql: Sql, runs: Sequence[int], most_bytes: int) -> dict[int, bytes]:
    """By trial, as many as fit: first of those that did not pass, and first of the latest runs."""
    rows = await sql.fetch(
        """SELECT id, (SELECT record FROM trials WHERE id = sized.id) FROM (
               SELECT id, sum(size) OVER (ORDER BY status = 'passed', run DESC, id) AS so_far
               FROM unnest($1::bigint[]) AS run, LATERAL (
                   SELECT id, status, octet_length(record) AS size FROM trials
                   WHERE id BETWEEN run << 32 AND (run << 32) + $2 AND record IS NOT NULL OFFSET 0) own
           ) sized WHERE so_far <= $3""",
        *(runs, trial_ids.span_of(0)[1], most_bytes),
    )
    return {row[0]: row[1] for row in rows}
