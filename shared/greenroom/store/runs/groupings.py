"""Queries on the queue of tests whose judged failures are to be grouped. Only the current attempt may write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql, from_row
from greenroom.store.runs.queue import Lease, OpenRun
from greenroom.store.runs.trial_expressions import FIRST_OF_TEST, IN_SPAN, has_status, span
from greenroom.store.tables.runs import groupings, trials
from greenroom.verdicts.failure_groups import JUDGED_TITLE, Grouping

_IS_JUDGED_FAILURE = sa.and_(IN_SPAN, has_status("failed"), trials.c.title.regexp_match(JUDGED_TITLE))


@dataclass(frozen=True, slots=True)
class LeasedGrouping:
    run: OpenRun
    lease: Lease
    """The lease on the grouping. Its `trial` is the test's first."""


_TO_GROUP = (
    sa.select(FIRST_OF_TEST.label("test"), bindparam("run", type_=sa.BigInteger))
    .where(_IS_JUDGED_FAILURE)
    .group_by("test")
    .having(func.count() > 1)
    .order_by(func.count().desc(), "test")
    .limit(bindparam("most"))
)
_ENQUEUE = insert(groupings).from_select(["test", "run_id"], _TO_GROUP)


async def enqueue(sql: Sql, run: int, most: int) -> bool:
    """Queue the tests with several judged failures, those with the most first. Return whether there were any."""
    return bool(await sql.execute(_ENQUEUE, run=run, most=most, **span(trial_ids.span_of(run))))


_LEASE = sa.text("""
    WITH pending AS MATERIALIZED (
        SELECT test, row_number() OVER (PARTITION BY company_id ORDER BY lease_until <= now(), test) AS place
        FROM groupings g JOIN runs r ON r.id = g.run_id WHERE g.status = 'pending'
    ), picked AS MATERIALIZED (
        SELECT test FROM groupings JOIN pending USING (test)
        WHERE place <= :most_of_a_company AND status = 'pending' AND lease_until <= now()
        ORDER BY place, test LIMIT :most FOR NO KEY UPDATE OF groupings SKIP LOCKED
    ), leased AS (
        UPDATE groupings SET attempt = attempt + 1, lease_until = now() + make_interval(secs => :seconds)
        WHERE test = ANY (ARRAY(SELECT test FROM picked)) RETURNING test, run_id, attempt
    )
    SELECT l.run_id, r.company_id, r.agent_id, r.snapshot_id, l.test AS trial, l.attempt,
           t.test_number, t.arm, t.planned, t.dataset
    FROM leased l JOIN runs r ON r.id = l.run_id JOIN trials t ON t.id = l.test""")


async def lease(sql: Sql, most: int, most_of_a_company: int, seconds: float) -> list[LeasedGrouping]:
    """Lease groupings that nobody holds. A company's later ones wait for its first few, so they delay no other's."""
    rows = await sql.all(_LEASE, most=most, most_of_a_company=most_of_a_company, seconds=seconds)
    return [
        LeasedGrouping(
            OpenRun(
                id=row["run_id"],
                company=row["company_id"],
                agent=row["agent_id"],
                snapshot=row["snapshot_id"],
                admitted=False,
                wanted=0,
            ),
            from_row(Lease, row),
        )
        for row in rows
    ]


async def hand_back(sql: Sql, leases: Sequence[Lease]) -> None:
    held = groupings.update().where(groupings.c.test == bindparam("trial"), groupings.c.attempt == bindparam("held"))
    await sql.execute_many(
        held.values(lease_until=func.now()), [{"trial": each.trial, "held": each.attempt} for each in leases]
    )


_JUDGED_FAILURES = (
    sa.select(trials.c.id, func.coalesce(trials.c.reason, trials.c.title).label("reason"))
    .where(_IS_JUDGED_FAILURE)
    .order_by(trials.c.id)
)


async def judged_failures(sql: Sql, test: int) -> dict[int, str]:
    """Return the reason of each of the test's trials that failed on a judged criterion."""
    return {row["id"]: row["reason"] for row in await sql.all(_JUDGED_FAILURES, **span(trial_ids.span_around(test)))}


_END = sa.text("""
    WITH ended AS (
        UPDATE groupings SET status = :status WHERE test = :test AND attempt = :attempt AND status = 'pending'
        RETURNING 1
    )
    UPDATE trials t SET group_title = titled.title
    FROM unnest(CAST(:trials AS bigint[]), CAST(:titles AS text[])) AS titled (id, title)
    WHERE t.id = titled.id AND EXISTS (SELECT FROM ended)""")


async def end(sql: Sql, held: Lease, titles: Mapping[int, str]) -> None:
    """Store the titles of a test's trials. With none, its grouping has failed. Call it with the run locked."""
    await sql.execute(
        _END,
        test=held.trial,
        attempt=held.attempt,
        status="completed" if titles else "failed",
        trials=list(titles),
        titles=list(titles.values()),
    )


async def of_run(sql: Sql, run: int) -> Grouping:
    """Return `pending` while any test's grouping is, and after that `failed` if any has failed."""
    statuses = await sql.scalars(sa.select(groupings.c.status).where(groupings.c.run_id == run).distinct())
    return "pending" if "pending" in statuses else "failed" if "failed" in statuses else "completed"
