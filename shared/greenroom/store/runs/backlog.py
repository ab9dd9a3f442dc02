"""How much work waits, over all companies. No query here grows with the number of trials."""

from dataclasses import dataclass

from greenroom.store.base.database import Sql


@dataclass(frozen=True, slots=True)
class Backlog:
    open_runs: int
    queued_trials: int
    running_trials: int
    oldest_wait: float
    pending_deliveries: int
    most_overdue_delivery: float
    recent_waits: list[float]
    """From queued to started, for those of the newest 1,000 runs that started in the last five minutes."""


async def read_backlog(sql: Sql) -> Backlog:
    """The trials of a run that waits for its agent are left out, since more workers would not help them."""
    (row,) = await sql.fetch(
        """SELECT * FROM (
               SELECT count(*), coalesce(sum(queued) FILTER (WHERE admitted), 0), coalesce(sum(running), 0),
                      greatest(date_part('epoch', now() - min(created_at) FILTER (WHERE admitted AND queued > 0)), 0)
               FROM runs WHERE finished_at IS NULL
           ) trials, (
               SELECT count(*), greatest(date_part('epoch', now() - min(due_at)), 0)
               FROM deliveries WHERE status = 'pending'
           ) deliveries, (
               SELECT coalesce(array_agg(date_part('epoch', started_at - created_at)), '{}')
               FROM (SELECT created_at, started_at FROM runs ORDER BY id DESC LIMIT 1000) newest
               WHERE started_at > now() - interval '5 minutes'
           ) waits"""
    )
    return Backlog(*row)
