"""The judged trials that an agent's recent runs hold for each test."""

from collections.abc import Sequence
from typing import NamedTuple

from greenroom.store.base.database import Sql
from greenroom.verdicts.changes import Score


class PastRun(NamedTuple):
    id: int
    snapshot: int
    suite_bytes: int
    judged: int
    trials: int


async def past_runs(sql: Sql, agent: int, snapshot: int, most: int) -> list[PastRun]:
    """Of the agent's latest runs and the snapshot's, those that their own content played. The latest come first.

    That leaves out probes, the library's runs and those that a release's agent played.
    """
    rows = await sql.fetch(
        """SELECT r.id, r.snapshot_id, octet_length(s.suite_part),
                  coalesce((ended ->> 'passed')::int, 0) + coalesce((ended ->> 'failed')::int, 0),
                  queued + running + (SELECT coalesce(sum(value::int), 0) FROM jsonb_each_text(ended))
           FROM ((SELECT id FROM runs WHERE agent_id = $1 ORDER BY id DESC LIMIT $3)
                 UNION (SELECT id FROM runs WHERE snapshot_id = $2 ORDER BY id DESC LIMIT $3)) latest
           JOIN runs r USING (id) JOIN snapshots s ON s.id = r.snapshot_id
           WHERE r.can_shut_gate ORDER BY r.id DESC""",
        *(agent, snapshot, most),
    )
    return [PastRun(*row) for row in rows]


async def scores_in(sql: Sql, runs: Sequence[PastRun]) -> list[tuple[int, str, Score]]:
    """For each run and test, the run's snapshot, the test's name and its score. The latest runs come first."""
    rows = await sql.fetch(
        """SELECT snapshot, own.* FROM unnest($1::bigint[], $2::bigint[]) AS r (run, snapshot), LATERAL (
               SELECT test_name, count(*) FILTER (WHERE status = 'passed'), count(*) FROM trials
               WHERE id >= run << 32 AND id < (run + 1) << 32 AND arm = snapshot AND status IN ('passed', 'failed')
               GROUP BY test_name) own
           ORDER BY run DESC""",
        *([run.id for run in runs], [run.snapshot for run in runs]),
    )
    return [(row[0], row[1], Score(row[2], row[3])) for row in rows]
