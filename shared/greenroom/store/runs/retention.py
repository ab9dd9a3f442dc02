"""Retention decides how long results stay, and deletes those that have expired. Several workers may do so at once."""

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.core import limits
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Pool, Sql, transaction
from greenroom.store.base.expressions import constant, interval
from greenroom.store.runs.trial_expressions import IN_SPAN
from greenroom.store.tables.agents import agents, gates, releases, snapshots, tags
from greenroom.store.tables.runs import regressions, runs, swept_runs, trials

SWEPT_AT_ONCE = 500
_SNAPSHOTS_AT_ONCE = 20

_IS_RELEASED = sa.exists().where(releases.c.agent_id == runs.c.agent_id, releases.c.run_id == runs.c.public_id)
_IS_LATEST_PASS = sa.exists().where(
    gates.c.snapshot_id == runs.c.snapshot_id, gates.c.passed_order == runs.c.id, gates.c.failed_order < runs.c.id
)
# Each release has its own comparison, and a rollback makes an earlier one count again.
_IS_LATEST_COMPARISON = sa.and_(
    runs.c.regression["result"].astext.is_not_distinct_from(constant("no_worse")),
    ~sa.exists().where(
        regressions.c.snapshot_id == runs.c.snapshot_id,
        regressions.c.run_order > runs.c.id,
        regressions.c.regression["release_id"].astext == runs.c.regression["release_id"].astext,
        regressions.c.regression["result"].astext != constant("inconclusive"),
    ),
)
_HOLDS_GATE_OPEN = sa.and_(runs.c.status == constant("passed"), sa.or_(_IS_LATEST_PASS, _IS_LATEST_COMPARISON))
_DAYS_KEPT = sa.case((runs.c.datasets_alone, constant(limits.DATASET_RESULT_DAYS)), else_=constant(limits.RESULT_DAYS))
EXPIRES_AT = sa.case(
    (
        sa.and_(runs.c.finished_at.is_not(None), ~runs.c.kept, ~_HOLDS_GATE_OPEN, ~_IS_RELEASED),
        runs.c.finished_at + interval("24 hours").op("*")(_DAYS_KEPT),
    )
)
"""When a run's results expire. It is null for a run that stays."""

_IS_EXPIRED = func.now() > EXPIRES_AT
# A gate's state is kept by snapshot, so a snapshot that has one stays.
_IS_UNUSED = sa.and_(
    snapshots.c.drafted_at.is_(None),
    snapshots.c.created_at < func.now() - interval("1 day"),
    *(~sa.exists().where(table.c.snapshot_id == snapshots.c.id) for table in (runs, gates, releases, tags)),
)

_expired = (
    sa.select(runs.c.id)
    .where(_IS_EXPIRED, runs.c.agent_id == bindparam("agent"))
    .limit(bindparam("batch"))
    .with_for_update(of=runs, skip_locked=True)
    .correlate(None)
)
_deleted = runs.delete().where(runs.c.id.in_(_expired)).returning(runs.c.id).cte("deleted")
_DELETE_RUNS = insert(swept_runs).from_select(["id"], sa.select(_deleted.c.id))
_unused = (
    sa.select(snapshots.c.id)
    .where(_IS_UNUSED, snapshots.c.agent_id == bindparam("agent"))
    .limit(bindparam("batch"))
    .correlate(None)
)
_DELETE_SNAPSHOTS = snapshots.delete().where(snapshots.c.id.in_(_unused))


async def set_kept(sql: Sql, run: int, kept: bool) -> None:
    await sql.execute(runs.update().where(runs.c.id == run).values(kept=kept))


_TRY_LOCK_AGENT = (
    sa.select(agents.c.id).where(agents.c.id == bindparam("agent")).with_for_update(key_share=True, skip_locked=True)
)


async def _delete_by_agent(db: Pool, owners: sa.ClauseElement, delete: sa.ClauseElement, batch: int) -> None:
    """Delete in batches, each with its agent locked: whatever starts to refer to a run or snapshot holds that lock."""
    for agent in await db.scalars(owners):
        more = True
        while more:
            async with transaction(db) as sql:
                locked = await sql.scalar(_TRY_LOCK_AGENT, agent=agent)
                more = bool(locked) and await sql.execute(delete, agent=agent, batch=batch) == batch


_batch = sa.select(trials.c.id).where(IN_SPAN).order_by(trials.c.id).limit(bindparam("batch")).subquery()
_END_OF_BATCH = sa.select(func.max(_batch.c.id))
_DELETE_TRIALS = trials.delete().where(IN_SPAN)


async def _delete_trials(sql: Sql, run: int) -> None:
    first, last = trial_ids.whole_span_of(run)
    while reached := await sql.scalar(_END_OF_BATCH, first=first, last=last, batch=SWEPT_AT_ONCE):
        await sql.execute(_DELETE_TRIALS, first=first, last=reached)
        first = reached + 1
    await sql.execute(swept_runs.delete().where(swept_runs.c.id == run))


async def sweep(db: Pool) -> None:
    """Delete expired runs and unused snapshots. A sweep that is cut short is resumed by the next.

    A run is deleted before its trials, so that nobody sees a run with some of them missing.
    """
    await _delete_by_agent(db, sa.select(runs.c.agent_id).where(_IS_EXPIRED).distinct(), _DELETE_RUNS, SWEPT_AT_ONCE)
    for run in await db.scalars(sa.select(swept_runs.c.id).order_by(swept_runs.c.id)):
        await _delete_trials(db, run)
    owners = sa.select(snapshots.c.agent_id).where(_IS_UNUSED).distinct()
    await _delete_by_agent(db, owners, _DELETE_SNAPSHOTS, _SNAPSHOTS_AT_ONCE)
