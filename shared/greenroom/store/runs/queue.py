"""The queue's SQL. Whatever changes a trial's status locks its run first, so the run's counters stay exact.

Each lease has an attempt number, and a write counts only under the current one: a worker that wakes from a
pause changes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import asyncpg

from greenroom.core.errors import Cause
from greenroom.core.usage import Usage
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.early_stopping import SPARED
from greenroom.store.runs.runs import RUNS, StoredRun, Unplayed, run_from
from greenroom.verdicts.datasets import Tallies
from greenroom.verdicts.status import TALLIED, Tally, Verdict


@dataclass(frozen=True, slots=True)
class OpenRun:
    id: int
    company: int
    agent: int
    snapshot: int
    admitted: bool
    wanted: int
    """How many more of its trials may be leased now."""
    isolated: bool = False
    """Its next trial may be one that is given up on if its worker stops again."""
    in_maintenance: bool = False
    capped: bool = False
    """It has more trials left than its `max_concurrency` lets play at once."""


class Lease(NamedTuple):
    trial: int
    attempt: int
    test_number: int
    arm: int


@dataclass(slots=True)  # Made too often to be frozen, which triples the cost.
class Ending:
    """A trial's verdict, as a worker reports it."""

    lease: Lease
    status: Verdict
    cause: Cause | None
    title: str | None
    reason: str | None
    usage: Usage
    seconds: float
    record: bytes | None
    lasting: bool = False
    evaluations: dict[str, bool] | None = None


async def open_runs(sql: Sql) -> list[OpenRun]:
    """Unfinished runs, the one that was served longest ago first."""
    rows = await sql.fetch(
        """SELECT id, company_id, agent_id, snapshot_id, admitted,
                  least(queued - held, max_running - running, suspect_cap - running),
                  coalesce(suspect_cap = 1, false), EXISTS (SELECT FROM maintenance),
                  coalesce(queued + running > max_running, false)
           FROM runs WHERE finished_at IS NULL ORDER BY leased_at NULLS FIRST, id"""
    )
    return [OpenRun(*row) for row in rows]


async def admit_next(sql: Sql, agent: int) -> None:
    """Give the agent's one slot to the run that has waited longest. If another takes it first, that is as good."""
    with suppress(asyncpg.UniqueViolationError):
        await sql.execute(
            """UPDATE runs SET admitted = true
               WHERE id = (SELECT min(id) FROM runs WHERE agent_id = $1 AND finished_at IS NULL)""",
            agent,
        )


async def lease(sql: Sql, run: int, most: int, seconds: float) -> list[Lease]:
    """One statement. A trial that another worker leased while this one waited for the run is passed over.

    The live release's trials take turns with the run's own, so that a provider's bad spell falls on both alike.
    """
    rows = await sql.fetch(
        """WITH run AS MATERIALIZED (
               SELECT greatest(least($4, queued, max_running - running, suspect_cap - running), 0) AS most FROM runs
               WHERE id = $1 AND finished_at IS NULL FOR NO KEY UPDATE
           ), own AS MATERIALIZED (
               SELECT id, test_number FROM trials WHERE status = 'queued' AND NOT held AND id BETWEEN $2 AND $3
               ORDER BY id LIMIT coalesce((SELECT most FROM run), 0) FOR NO KEY UPDATE
           ), live AS MATERIALIZED (
               SELECT id, test_number FROM trials WHERE status = 'queued' AND id BETWEEN $6 AND $7
               ORDER BY id LIMIT coalesce((SELECT most FROM run), 0) FOR NO KEY UPDATE
           ), picked AS MATERIALIZED (
               SELECT id FROM (TABLE own UNION ALL TABLE live) sides
               ORDER BY test_number, id & 65535, id LIMIT coalesce((SELECT most FROM run), 0)
           ), leased AS (
               UPDATE trials SET status = 'running', attempt = attempt + 1,
                                 lease_until = now() + make_interval(secs => $5)
               WHERE id = ANY (ARRAY(SELECT id FROM picked)) RETURNING id, attempt, test_number, arm
           ), counted AS (
               UPDATE runs SET queued = queued - n, running = running + n, status = 'running',
                               started_at = coalesce(started_at, clock_timestamp()), leased_at = clock_timestamp()
               FROM (SELECT count(*) AS n FROM leased) total WHERE id = $1 AND n > 0
           )
           SELECT * FROM leased
           ORDER BY CASE WHEN EXISTS (TABLE live) THEN (test_number::bigint << 16) + (id & 65535) END, id""",
        *(run, *trial_ids.span_of(run), most, seconds, *trial_ids.live_span_of(run)),
    )
    return [Lease(*row) for row in rows]


async def renew(sql: Sql, leases: Sequence[Lease], seconds: float) -> set[tuple[int, int]]:
    """Extend the leases that are running low. Returns the trials and attempts that are still held."""
    rows = await sql.fetch(
        """WITH held AS MATERIALIZED (
               SELECT id, attempt FROM unnest($1::bigint[], $2::int[]) AS l (id, attempt)
               JOIN trials USING (id, attempt) WHERE status = 'running'
           ), due AS MATERIALIZED (
               SELECT id FROM trials JOIN held USING (id, attempt)
               WHERE lease_until < now() + make_interval(secs => $3::float8 * 0.7)
               FOR NO KEY UPDATE OF trials SKIP LOCKED
           ), renewed AS (
               UPDATE trials SET lease_until = now() + make_interval(secs => $3)
               WHERE id = ANY (ARRAY(SELECT id FROM due))
           )
           SELECT * FROM held""",
        *([each.trial for each in leases], [each.attempt for each in leases], seconds),
    )
    return {(row[0], row[1]) for row in rows}


async def runs_with_lapsed_leases(sql: Sql) -> list[int]:
    rows = await sql.fetch("SELECT DISTINCT id >> 32 FROM trials WHERE status = 'running' AND lease_until < now()")
    return [row[0] for row in rows]


async def lock_run(sql: Sql, run: int) -> StoredRun | None:
    row = await sql.fetchrow(f"{RUNS} WHERE r.id = $1 FOR NO KEY UPDATE OF r", run)
    return run_from(row) if row else None


async def lapsed_leases(sql: Sql, run: int) -> list[tuple[Lease, int]]:
    """Each with the number of leases that its trial has now lost."""
    rows = await sql.fetch(
        """UPDATE trials SET leases_lost = leases_lost + 1
           WHERE status = 'running' AND id BETWEEN $1 AND $2 AND lease_until < now()
           RETURNING id, attempt, test_number, arm, leases_lost""",
        *trial_ids.whole_span_of(run),
    )
    return [(Lease(*row[:4]), row[4]) for row in rows]


async def most_leases_lost(sql: Sql, run: int) -> int:
    """By any trial that has no verdict yet. A single lost lease counts as none."""
    most: int = await sql.fetchval(
        """SELECT coalesce(max(leases_lost), 0) FROM trials
           WHERE leases_lost > 1 AND status IN ('queued', 'running') AND id BETWEEN $1 AND $2""",
        *trial_ids.whole_span_of(run),
    )
    return most


async def requeue(sql: Sql, leases: Sequence[Lease]) -> int:
    rows = await sql.fetch(
        """UPDATE trials t SET status = 'queued', lease_until = NULL
           FROM unnest($1::bigint[], $2::int[]) AS l (id, attempt)
           WHERE t.id = l.id AND t.attempt = l.attempt AND t.status = 'running' RETURNING 1""",
        *([each.trial for each in leases], [each.attempt for each in leases]),
    )
    return len(rows)


async def end_trials(sql: Sql, endings: Sequence[Ending]) -> list[Ending]:
    """Write the verdicts whose leases still hold, and return them. Only a running trial has a `lease_until`."""
    columns = zip(
        *(
            (
                *(each.lease.trial, each.lease.attempt, each.status, each.cause, each.title, each.reason),
                *(each.usage.tokens, each.usage.input_tokens, each.usage.output_tokens, each.usage.cost),
                *(each.usage.estimated, each.seconds, each.record, each.evaluations or None),
            )
            for each in endings
        ),
        strict=True,
    )
    rows = await sql.fetch(
        """UPDATE trials t SET status = e.status, cause = e.cause, title = e.title, reason = e.reason,
               tokens = t.tokens + e.tokens, input_tokens = t.input_tokens + e.input_tokens,
               output_tokens = t.output_tokens + e.output_tokens, cost = t.cost + e.cost,
               estimated = t.estimated OR e.estimated, seconds = e.seconds, record = e.record, lease_until = NULL,
               evaluations = e.evaluations
           FROM unnest($1::bigint[], $2::int[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bigint[],
                       $8::bigint[], $9::bigint[], $10::float8[], $11::bool[], $12::float8[], $13::bytea[],
                       $14::jsonb[])
                AS e (id, attempt, status, cause, title, reason, tokens, input_tokens, output_tokens, cost,
                      estimated, seconds, record, evaluations)
           WHERE t.id = e.id AND t.attempt = e.attempt AND t.lease_until IS NOT NULL RETURNING t.id, t.attempt""",
        *columns,
    )
    written = {(row[0], row[1]) for row in rows}
    return [each for each in endings if (each.lease.trial, each.lease.attempt) in written]


async def end_running(sql: Sql, run: int, verdict: Verdict, cause: Cause | None, reason: str) -> int:
    outcome = await sql.execute(
        """UPDATE trials SET status = $3, cause = $4, title = $5, reason = $5, lease_until = NULL
           WHERE status = 'running' AND id BETWEEN $1 AND $2""",
        *(*trial_ids.whole_span_of(run), verdict, cause, reason),
    )
    return int(outcome.split()[-1])


async def reopen(sql: Sql, run: int) -> tuple[int, int]:
    """Queue the unjudged trials again, and drop the grouping. The run takes its agent's slot.

    Returns how many times the run has now been retried, and the bytes of the records that were dropped.
    """
    span = trial_ids.whole_span_of(run)
    await sql.execute("DELETE FROM groupings WHERE run_id = $1", run)
    await sql.execute(
        """UPDATE trials SET group_title = NULL
           WHERE status = 'failed' AND id BETWEEN $1 AND $2 AND group_title IS NOT NULL""",
        *span,
    )
    unjudged = f"""status IN ('could_not_run', 'out_of_budget', 'cancelled', 'skipped') AND id BETWEEN $1 AND $2
                  AND NOT {SPARED} AND NOT (timeout_retried AND cause IS NOT DISTINCT FROM 'timeout')"""
    dropped = await sql.fetchval(f"SELECT coalesce(sum(length(record)), 0) FROM trials WHERE {unjudged}", *span)
    await sql.execute(
        f"""UPDATE trials SET status = 'queued', cause = NULL, title = NULL, reason = NULL, seconds = NULL,
                record = NULL, evaluations = NULL, leases_lost = 0,
                timeout_retried = timeout_retried OR cause IS NOT DISTINCT FROM 'timeout'
            WHERE {unjudged}""",
        *span,
    )
    query = "UPDATE runs SET admitted = true, retries = retries + 1 WHERE id = $1 RETURNING retries"
    return await sql.fetchval(query, run), dropped


_TALLY = f"dataset, planned, needed, {', '.join(TALLIED)}, spared"


async def _tallies(sql: Sql, trials: str, *args: object, queued_as: Verdict | None = None) -> Tallies:
    counts = ", ".join(
        f"count(*) FILTER (WHERE status IN ('{status}', '{'queued' if status == queued_as else status}')) {status}"
        for status in TALLIED
    )
    rows = await sql.fetch(
        f"""SELECT {_TALLY}, count(*) FROM (
                SELECT dataset, planned, needed, {counts}, count(*) FILTER (WHERE {SPARED}) spared
                FROM {trials} GROUP BY id >> 16, dataset, planned, needed
            ) tests GROUP BY {_TALLY}""",
        *args,
    )
    tallies = defaultdict[int | None, Counter[Tally]](Counter)
    for row in rows:
        tallies[row[0]][Tally(*row[1:-1])] = row[-1]
    return tallies


async def tallies_between(sql: Sql, span: tuple[int, int], unplayed: Unplayed | None) -> Tallies:
    queued_as = unplayed["status"] if unplayed else None
    return await _tallies(sql, "trials WHERE id BETWEEN $1 AND $2", *span, queued_as=queued_as)


async def tallies_around(sql: Sql, trials: Iterable[int]) -> Tallies:
    """For just the tests that these trials belong to."""
    tests = list({trial >> 16 << 16 for trial in trials})
    own = (
        "SELECT id, dataset, planned, needed, status, held FROM trials WHERE id BETWEEN test AND test + 65535 OFFSET 0"
    )
    return await _tallies(sql, f"unnest($1::bigint[]) AS test, LATERAL ({own}) own", tests)


async def mark_gate_shut(sql: Sql, run: int) -> bool:
    """True the first time, so that a run counts once among a snapshot's failed runs."""
    query = "UPDATE runs SET has_shut_gate = true WHERE id = $1 AND NOT has_shut_gate RETURNING true"
    return bool(await sql.fetchval(query, run))


async def save_run(sql: Sql, run: StoredRun, *, finished: bool) -> None:
    usage = run.usage
    await sql.execute(
        """UPDATE runs SET status = $2, queued = $3, running = $4, ended = $5, test_verdicts = $6, pass_all_k = $7,
               cause = $8, reason = $9, stored_bytes = $10, tokens = $11, input_tokens = $12, output_tokens = $13,
               cost = $14, estimated = $15, grouping = $17, unplayed = $18, suspect_cap = $19,
               stored_cap_reached = $20,
               finished_at = CASE WHEN $16 THEN coalesce(finished_at, clock_timestamp()) END
           WHERE id = $1""",
        *(run.id, run.status, run.queued, run.running, run.ended, run.test_verdicts, run.pass_all_k, run.cause),
        *(run.reason, run.stored_bytes, usage.tokens, usage.input_tokens, usage.output_tokens, usage.cost),
        *(usage.estimated, finished, run.grouping, run.unplayed, run.suspect_cap, run.stored_cap_reached),
    )
