"""Queries on the queue of trials. Whatever changes a trial's status locks its run first, so its counters stay exact.

Each lease has an attempt number, and a write counts only under the current one: a worker that wakes from a
pause changes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import asyncpg
import sqlalchemy as sa
from sqlalchemy import bindparam, func

from greenroom.core import limits
from greenroom.core.errors import Cause
from greenroom.core.usage import NOT_MEASURED, AgentSpending, Usage
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql, from_row
from greenroom.store.base.expressions import ONE, constant
from greenroom.store.runs.overlaps import PLAYS_SIDE_BY_SIDE
from greenroom.store.runs.recordings import NewRecording
from greenroom.store.runs.runs import SELECT_RUNS, StoredRun, run_from
from greenroom.store.runs.trial_expressions import IN_SPAN, has_status, is_spared, span
from greenroom.store.tables.runs import groupings, maintenance, runs, trials
from greenroom.verdicts.status import Verdict


@dataclass(frozen=True, slots=True)
class OpenRun:
    id: int
    company: int
    agent: int
    snapshot: int
    admitted: bool
    """It may play: it has its agent's one slot, or needs none."""
    wanted: int
    """How many more of its trials may be leased now."""
    isolated: bool = False
    """Its next trial may be on its last lease, so it must not share a worker with another such trial."""
    in_maintenance: bool = False
    capped: bool = False
    """With the runs that share its `max_concurrency`, it has more trials left than that lets play at once."""
    max_running: int | None = None
    """Its `max_concurrency`, which it shares with the agent's other runs that have the same."""
    room: int | None = None
    """How many more trials those runs may lease between them."""
    side_by_side: bool = False
    """It needs no slot of its agent."""


class Lease(NamedTuple):
    trial: int
    attempt: int
    test_number: int
    arm: int
    planned: int
    """How many trials its test has in the run."""
    dataset: int | None


@dataclass(slots=True)  # Not frozen: it is built very often, and freezing triples the cost.
class TrialEnding:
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
    recording: NewRecording | None = None
    failure_mark: NewRecording | None = None
    """The empty recording that says that the trial failed live."""
    reused_calls: int = 0
    is_replay: bool = False
    """Every model answer in it was a recorded one."""
    sealed: bool | None = None
    agent_spending: AgentSpending = NOT_MEASURED


_side_by_side = sa.and_(PLAYS_SIDE_BY_SIDE, ~runs.c.admitted)
_place = func.row_number().over(partition_by=(runs.c.agent_id, _side_by_side), order_by=runs.c.id)
_same_cap = (runs.c.agent_id, runs.c.max_running)
_room = runs.c.max_running - func.sum(runs.c.running).over(partition_by=_same_cap)
_OPEN_RUNS = (
    sa.select(
        runs.c.id,
        runs.c.company_id.label("company"),
        runs.c.agent_id.label("agent"),
        runs.c.snapshot_id.label("snapshot"),
        sa.or_(runs.c.admitted, sa.and_(_side_by_side, _place <= constant(limits.SIDE_BY_SIDE_RUNS))).label("admitted"),
        func.least(runs.c.queued - runs.c.held, _room, runs.c.suspect_cap - runs.c.running).label("wanted"),
        runs.c.suspect_cap.is_not_distinct_from(ONE).label("isolated"),
        sa.exists().select_from(maintenance).label("in_maintenance"),
        func.coalesce(func.sum(runs.c.queued).over(partition_by=_same_cap) > _room, sa.false()).label("capped"),
        runs.c.max_running,
        _room.label("room"),
        _side_by_side.label("side_by_side"),
    )
    .where(runs.c.finished_at.is_(None))
    .order_by(runs.c.leased_at.nulls_first(), runs.c.id)
)


async def open_runs(sql: Sql) -> list[OpenRun]:
    """List the unfinished runs, the one that was served longest ago first."""
    return [from_row(OpenRun, row) for row in await sql.all(_OPEN_RUNS)]


async def admit_next(sql: Sql, agent: int) -> None:
    """Give the agent's one slot to the run that has waited longest. It does nothing if another run has taken it."""
    is_waiting = sa.and_(runs.c.agent_id == agent, runs.c.finished_at.is_(None), ~PLAYS_SIDE_BY_SIDE)
    oldest = sa.select(func.min(runs.c.id)).where(is_waiting).correlate(None)
    with suppress(asyncpg.UniqueViolationError):
        await sql.execute(runs.update().where(runs.c.id == oldest.scalar_subquery()).values(admitted=True))


_LEASE = sa.text("""
    WITH same_cap AS MATERIALIZED (
        SELECT other.id, other.queued, other.running, other.max_running, other.suspect_cap
        FROM runs this JOIN runs other USING (agent_id)
        WHERE this.id = :run AND other.finished_at IS NULL AND (other.id = :run OR other.max_running = this.max_running)
        ORDER BY other.id FOR NO KEY UPDATE OF other
    ), run AS MATERIALIZED (
        SELECT greatest(least(:most, queued, max_running - playing, suspect_cap - running), 0) AS most
        FROM same_cap, (SELECT sum(running) AS playing FROM same_cap) together WHERE id = :run
    ), own AS MATERIALIZED (
        SELECT id, test_number FROM trials WHERE status = 'queued' AND NOT held AND id BETWEEN :first AND :last
        ORDER BY id LIMIT coalesce((SELECT most FROM run), 0) FOR NO KEY UPDATE
    ), live AS MATERIALIZED (
        SELECT id, test_number FROM trials
        WHERE status = 'queued' AND NOT held AND id BETWEEN :first_live AND :last_live
        ORDER BY id LIMIT coalesce((SELECT most FROM run), 0) FOR NO KEY UPDATE
    ), picked AS MATERIALIZED (
        SELECT id FROM (TABLE own UNION ALL TABLE live) sides
        ORDER BY test_number, id & 65535, id LIMIT coalesce((SELECT most FROM run), 0)
    ), leased AS (
        UPDATE trials SET status = 'running', attempt = attempt + 1,
                          lease_until = now() + make_interval(secs => :seconds)
        WHERE id = ANY (ARRAY(SELECT id FROM picked)) RETURNING id, attempt, test_number, arm, planned, dataset
    ), counted AS (
        UPDATE runs SET queued = queued - n, running = running + n, status = 'running',
                        started_at = coalesce(started_at, clock_timestamp()), leased_at = clock_timestamp()
        FROM (SELECT count(*) AS n FROM leased) total WHERE id = :run AND n > 0
    )
    SELECT id AS trial, attempt, test_number, arm, planned, dataset FROM leased
    ORDER BY CASE WHEN EXISTS (TABLE live) THEN (test_number::bigint << 16) + (id & 65535) END, id""")


async def lease(sql: Sql, run: int, most: int, seconds: float) -> list[Lease]:
    """Lease the run's next trials. One that another worker leased while this one waited for the run is passed over.

    The live release's trials take turns with the run's own, so that a provider's outage falls on both alike.
    """
    first_live, last_live = trial_ids.live_span_of(run)
    rows = await sql.all(
        _LEASE,
        run=run,
        most=most,
        seconds=seconds,
        first_live=first_live,
        last_live=last_live,
        **span(trial_ids.span_of(run)),
    )
    return [from_row(Lease, row) for row in rows]


_RENEW = sa.text("""
    WITH held AS MATERIALIZED (
        SELECT id, attempt FROM unnest(CAST(:trials AS bigint[]), CAST(:attempts AS int[])) AS l (id, attempt)
        JOIN trials USING (id, attempt) WHERE status = 'running'
    ), due AS MATERIALIZED (
        SELECT id FROM trials JOIN held USING (id, attempt)
        WHERE lease_until < now() + make_interval(secs => CAST(:seconds AS float8) * 0.7)
        FOR NO KEY UPDATE OF trials SKIP LOCKED
    ), renewed AS (
        UPDATE trials SET lease_until = now() + make_interval(secs => :seconds)
        WHERE id = ANY (ARRAY(SELECT id FROM due))
    )
    SELECT id, attempt FROM held""")


async def renew(sql: Sql, leases: Sequence[Lease], seconds: float) -> set[tuple[int, int]]:
    """Extend the leases that are running low. Return the trials and attempts that are still held."""
    rows = await sql.all(
        _RENEW, trials=[each.trial for each in leases], attempts=[each.attempt for each in leases], seconds=seconds
    )
    return {(row["id"], row["attempt"]) for row in rows}


_HAS_LAPSED = sa.and_(has_status("running"), trials.c.lease_until < func.now())
_RUNS_WITH_LAPSED_LEASES = sa.select(trials.c.id.op(">>")(constant(32))).where(_HAS_LAPSED).distinct()


async def runs_with_lapsed_leases(sql: Sql) -> list[int]:
    return await sql.scalars(_RUNS_WITH_LAPSED_LEASES)


_LOCK_RUN = SELECT_RUNS.where(runs.c.id == bindparam("run")).with_for_update(key_share=True, of=runs)


async def lock_run(sql: Sql, run: int) -> StoredRun | None:
    row = await sql.first(_LOCK_RUN, run=run)
    return run_from(row) if row else None


async def lapsed_leases(sql: Sql, run: int) -> list[tuple[Lease, int]]:
    """Count the run's lapsed leases as lost. Return each with the number of leases that its trial has now lost."""
    lose = (
        trials.update()
        .where(IN_SPAN, _HAS_LAPSED)
        .values(leases_lost=trials.c.leases_lost + 1)
        .returning(trials.c.id.label("trial"), *trials.c[Lease._fields[1:]], trials.c.leases_lost)
    )
    return [
        (from_row(Lease, row), row["leases_lost"]) for row in await sql.all(lose, **span(trial_ids.whole_span_of(run)))
    ]


_MOST_LEASES_LOST = sa.select(func.max(trials.c.leases_lost)).where(
    IN_SPAN, trials.c.leases_lost > ONE, has_status("queued", "running")
)


async def most_leases_lost(sql: Sql, run: int) -> int:
    """Return the most leases that any trial with no verdict has lost. A single lost lease counts as none."""
    return await sql.scalar(_MOST_LEASES_LOST, **span(trial_ids.whole_span_of(run))) or 0


_REQUEUE = sa.text("""
    UPDATE trials t SET status = 'queued', lease_until = NULL
    FROM unnest(CAST(:trials AS bigint[]), CAST(:attempts AS int[])) AS l (id, attempt)
    WHERE t.id = l.id AND t.attempt = l.attempt AND t.status = 'running'""")


async def requeue(sql: Sql, leases: Sequence[Lease]) -> int:
    return await sql.execute(
        _REQUEUE, trials=[each.trial for each in leases], attempts=[each.attempt for each in leases]
    )


# Only a running trial has a `lease_until`.
_END_TRIALS = sa.text("""
    UPDATE trials t SET status = e.status, cause = e.cause, title = e.title, reason = e.reason,
        tokens = t.tokens + e.tokens, input_tokens = t.input_tokens + e.input_tokens,
        output_tokens = t.output_tokens + e.output_tokens, cost = t.cost + e.cost,
        cache_read_tokens = t.cache_read_tokens + e.cache_read_tokens,
        cache_write_tokens = t.cache_write_tokens + e.cache_write_tokens,
        incomplete = t.incomplete OR e.incomplete,
        estimated = t.estimated OR e.estimated, seconds = e.seconds, record = e.record, lease_until = NULL,
        evaluations = e.evaluations, reused_calls = e.reused_calls, is_replay = e.is_replay,
        agent_tokens = e.agent_tokens, agent_cost = e.agent_cost, agent_turn_seconds = e.agent_turn_seconds
    FROM unnest(CAST(:id AS bigint[]), CAST(:attempt AS int[]), CAST(:status AS text[]), CAST(:cause AS text[]),
                CAST(:title AS text[]), CAST(:reason AS text[]), CAST(:tokens AS bigint[]),
                CAST(:input_tokens AS bigint[]), CAST(:output_tokens AS bigint[]), CAST(:cost AS float8[]),
                CAST(:cache_read_tokens AS bigint[]), CAST(:cache_write_tokens AS bigint[]),
                CAST(:incomplete AS bool[]),
                CAST(:estimated AS bool[]), CAST(:seconds AS float8[]), CAST(:record AS bytea[]),
                CAST(:evaluations AS jsonb[]), CAST(:reused_calls AS int[]), CAST(:is_replay AS bool[]),
                CAST(:agent_tokens AS bigint[]), CAST(:agent_cost AS float8[]), CAST(:agent_turn_seconds AS float8[]))
         AS e (id, attempt, status, cause, title, reason, tokens, input_tokens, output_tokens, cost,
               cache_read_tokens, cache_write_tokens, incomplete,
               estimated, seconds, record, evaluations, reused_calls, is_replay,
               agent_tokens, agent_cost, agent_turn_seconds)
    WHERE t.id = e.id AND t.attempt = e.attempt AND t.lease_until IS NOT NULL RETURNING t.id, t.attempt""")


async def end_trials(sql: Sql, endings: Sequence[TrialEnding]) -> list[TrialEnding]:
    """Write the verdicts whose leases still hold, and return those."""
    rows = await sql.all(
        _END_TRIALS,
        id=[each.lease.trial for each in endings],
        attempt=[each.lease.attempt for each in endings],
        status=[each.status for each in endings],
        cause=[each.cause for each in endings],
        title=[each.title for each in endings],
        reason=[each.reason for each in endings],
        tokens=[each.usage.tokens for each in endings],
        input_tokens=[each.usage.input_tokens for each in endings],
        output_tokens=[each.usage.output_tokens for each in endings],
        cache_read_tokens=[each.usage.cache_read_tokens for each in endings],
        cache_write_tokens=[each.usage.cache_write_tokens for each in endings],
        cost=[each.usage.cost for each in endings],
        incomplete=[each.usage.incomplete for each in endings],
        estimated=[each.usage.estimated for each in endings],
        seconds=[each.seconds for each in endings],
        record=[each.record for each in endings],
        evaluations=[each.evaluations or None for each in endings],
        reused_calls=[each.reused_calls for each in endings],
        is_replay=[each.is_replay for each in endings],
        agent_tokens=[each.agent_spending.tokens for each in endings],
        agent_cost=[each.agent_spending.cost for each in endings],
        agent_turn_seconds=[each.agent_spending.turn_seconds for each in endings],
    )
    written = {(row["id"], row["attempt"]) for row in rows}
    return [each for each in endings if (each.lease.trial, each.lease.attempt) in written]


async def end_running(sql: Sql, run: int, verdict: Verdict, cause: Cause | None, reason: str) -> int:
    """Give this verdict to all of the run's running trials, and return how many there were."""
    end = (
        trials.update()
        .where(IN_SPAN, has_status("running"))
        .values(status=verdict, cause=cause, title=reason, reason=reason, lease_until=None)
    )
    return await sql.execute(end, **span(trial_ids.whole_span_of(run)))


async def reopen(sql: Sql, run: int) -> tuple[int, int]:
    """Queue the unjudged trials again, and drop the grouping. The run takes its agent's slot.

    Return how many times the run has now been retried, and the bytes of the records that were dropped.
    """
    of_run = span(trial_ids.whole_span_of(run))
    await sql.execute(groupings.delete().where(groupings.c.run_id == run))
    grouped = trials.update().where(IN_SPAN, has_status("failed"), trials.c.group_title.is_not(None))
    await sql.execute(grouped.values(group_title=None), **of_run)
    timed_out = trials.c.cause.is_not_distinct_from("timeout")
    unjudged = sa.and_(
        IN_SPAN,
        has_status("could_not_run", "out_of_budget", "cancelled", "skipped"),
        ~is_spared(),
        ~sa.and_(trials.c.timeout_retried, timed_out),
    )
    dropped = await sql.scalar(sa.select(func.sum(func.length(trials.c.record))).where(unjudged), **of_run)
    queue_again = (
        trials.update()
        .where(unjudged)
        .values(
            status="queued",
            cause=None,
            title=None,
            reason=None,
            seconds=None,
            record=None,
            evaluations=sa.null(),
            leases_lost=0,
            timeout_retried=sa.or_(trials.c.timeout_retried, timed_out),
        )
    )
    await sql.execute(queue_again, **of_run)
    retry = runs.update().where(runs.c.id == run).values(admitted=True, retries=runs.c.retries + 1)
    return await sql.scalar(retry.returning(runs.c.retries)), dropped or 0


_SAVE_RUN = (
    runs.update()
    .where(runs.c.id == bindparam("run"))
    .values(
        finished_at=sa.case(
            (bindparam("finished", type_=sa.Boolean), func.coalesce(runs.c.finished_at, func.clock_timestamp()))
        )
    )
)


async def save_run(sql: Sql, run: StoredRun, *, finished: bool) -> None:
    await sql.execute(
        _SAVE_RUN,
        run=run.id,
        finished=finished,
        status=run.status,
        queued=run.queued,
        running=run.running,
        ended=run.ended,
        test_verdicts=run.test_verdicts,
        pass_all_k=run.pass_all_k,
        cause=run.cause,
        reason=run.reason,
        stored_bytes=run.stored_bytes,
        stored_cap_reached=run.stored_cap_reached,
        tokens=run.usage.tokens,
        input_tokens=run.usage.input_tokens,
        output_tokens=run.usage.output_tokens,
        cache_read_tokens=run.usage.cache_read_tokens,
        cache_write_tokens=run.usage.cache_write_tokens,
        cost=run.usage.cost,
        incomplete=run.usage.incomplete,
        estimated=run.usage.estimated,
        reused_trials=run.reused_trials,
        reused_calls=run.reused_calls,
        sealed=run.sealed,
        grouping=run.grouping,
        unplayed=run.unplayed,
        suspect_cap=run.suspect_cap,
    )
