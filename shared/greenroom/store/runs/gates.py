"""What the runs of each snapshot have shown."""

from greenroom.store.base.database import Sql
from greenroom.verdicts.gate import GateRecord, RunMark


async def gate_record(sql: Sql, snapshot: int | None) -> GateRecord:
    """Inside a transaction, a failure that is being reported either shows here or waits until after it."""
    row = await sql.fetchrow(
        """SELECT passed_run, passed_order, failed_run, failed_order, failed_runs, retried_runs
           FROM gates WHERE snapshot_id = $1 FOR SHARE""",
        snapshot,
    )
    if row is None:
        return GateRecord()
    return GateRecord(RunMark(*row[0:2]) if row[0] else None, RunMark(*row[2:4]) if row[2] else None, *row[4:])


async def note_pass(sql: Sql, snapshot: int, run: RunMark) -> None:
    await sql.execute(
        """INSERT INTO gates AS g (snapshot_id, passed_run, passed_order) VALUES ($1, $2, $3)
           ON CONFLICT (snapshot_id) DO UPDATE SET passed_run = $2, passed_order = $3 WHERE g.passed_order < $3""",
        *(snapshot, run.id, run.order),
    )


async def note_failure(sql: Sql, snapshot: int, run: RunMark) -> None:
    await sql.execute(
        """INSERT INTO gates AS g (snapshot_id, failed_run, failed_order, failed_runs) VALUES ($1, $2, $3, 1)
           ON CONFLICT (snapshot_id) DO UPDATE SET
               failed_run = CASE WHEN g.failed_order < $3 THEN $2 ELSE g.failed_run END,
               failed_order = greatest(g.failed_order, $3),
               failed_runs = g.failed_runs + 1""",
        *(snapshot, run.id, run.order),
    )


async def note_retry(sql: Sql, snapshot: int) -> None:
    await sql.execute(
        """INSERT INTO gates AS g (snapshot_id, retried_runs) VALUES ($1, 1)
           ON CONFLICT (snapshot_id) DO UPDATE SET retried_runs = g.retried_runs + 1""",
        snapshot,
    )
