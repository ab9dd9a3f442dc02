"""The queue of tests whose judged failures are to be grouped. As with trials, only the current attempt may write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.queue import Lease, OpenRun
from greenroom.verdicts.groups import JUDGED_TITLE, Grouping

_JUDGED_FAILURES = "trials WHERE id BETWEEN $1 AND $2 AND status = 'failed' AND status <> 'passed' AND title ~ $3"


@dataclass(frozen=True, slots=True)
class LeasedGrouping:
    run: OpenRun
    lease: Lease
    """Of the grouping. Its `trial` is the test's first."""


async def enqueue(sql: Sql, run: int, most: int) -> bool:
    """Queue the tests with several judged failures, those with the most first. False if there are none."""
    rows = await sql.fetch(
        f"""INSERT INTO groupings (test, run_id)
            SELECT id >> 16 << 16, $4::bigint FROM {_JUDGED_FAILURES}
            GROUP BY 1 HAVING count(*) > 1 ORDER BY count(*) DESC, 1 LIMIT $5 RETURNING 1""",
        *(*trial_ids.span_of(run), JUDGED_TITLE, run, most),
    )
    return bool(rows)


async def lease(sql: Sql, most: int, most_of_a_company: int, seconds: float) -> list[LeasedGrouping]:
    """Groupings that nobody holds. A company's later ones wait for its first few, and so hold up no other's."""
    rows = await sql.fetch(
        """WITH pending AS MATERIALIZED (
               SELECT test, row_number() OVER (PARTITION BY company_id ORDER BY lease_until <= now(), test) AS place
               FROM groupings g JOIN runs r ON r.id = g.run_id WHERE g.status = 'pending'
           ), picked AS MATERIALIZED (
               SELECT test FROM groupings JOIN pending USING (test)
               WHERE place <= $2 AND status = 'pending' AND lease_until <= now()
               ORDER BY place, test LIMIT $1 FOR NO KEY UPDATE OF groupings SKIP LOCKED
           ), leased AS (
               UPDATE groupings SET attempt = attempt + 1, lease_until = now() + make_interval(secs => $3)
               WHERE test = ANY (ARRAY(SELECT test FROM picked)) RETURNING test, run_id, attempt
           )
           SELECT r.id, r.company_id, r.agent_id, r.snapshot_id, l.test, l.attempt, t.test_number, t.arm
           FROM leased l JOIN runs r ON r.id = l.run_id JOIN trials t ON t.id = l.test""",
        *(most, most_of_a_company, seconds),
    )
    return [LeasedGrouping(OpenRun(row[0], row[1], row[2], row[3], False, 0), Lease(*row[4:])) for row in rows]


async def hand_back(sql: Sql, leases: Sequence[Lease]) -> None:
    await sql.execute(
        """UPDATE groupings g SET lease_until = now() FROM unnest($1::bigint[], $2::int[]) AS l (test, attempt)
           WHERE g.test = l.test AND g.attempt = l.attempt""",
        *([each.trial for each in leases], [each.attempt for each in leases]),
    )


async def judged_failures(sql: Sql, test: int) -> dict[int, str]:
    """The reason of each of the test's trials that failed on a judged criterion."""
    query = f"SELECT id, coalesce(reason, title) FROM {_JUDGED_FAILURES} ORDER BY id"
    return {row[0]: row[1] for row in await sql.fetch(query, test, test + 0xFFFF, JUDGED_TITLE)}


async def end(sql: Sql, held: Lease, titles: Mapping[int, str]) -> None:
    """With no titles, it has failed. Call it with the run locked."""
    await sql.execute(
        """WITH ended AS (
               UPDATE groupings SET status = $3 WHERE test = $1 AND attempt = $2 AND status = 'pending' RETURNING 1
           )
           UPDATE trials t SET group_title = titled.title FROM unnest($4::bigint[], $5::text[]) AS titled (id, title)
           WHERE t.id = titled.id AND EXISTS (SELECT FROM ended)""",
        *(held.trial, held.attempt, "completed" if titles else "failed", list(titles), list(titles.values())),
    )


async def of_run(sql: Sql, run: int) -> Grouping:
    """Pending while any test's is, and then failed if any test's has."""
    statuses = {row[0] for row in await sql.fetch("SELECT DISTINCT status FROM groupings WHERE run_id = $1", run)}
    return "pending" if "pending" in statuses else "failed" if "failed" in statuses else "completed"
