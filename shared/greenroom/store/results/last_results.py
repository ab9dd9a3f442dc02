"""Where each of an agent's tests was last played."""

from collections.abc import Sequence

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.runs import RUNS, StoredRun, run_from


async def last_played(sql: Sql, agent: int, names: Sequence[str], among_runs: int) -> list[tuple[str, int, int]]:
    """For each name, the run and the keys of its first and last trial there.

    Runs in which another agent played, or the library's tests, are left out.
    """
    rows = await sql.fetch(
        """SELECT DISTINCT ON (t.test_name) r.public_id, t.id, t.id + t.planned - 1
           FROM (SELECT id, public_id FROM runs WHERE agent_id = $1 AND can_shut_gate ORDER BY id DESC LIMIT $3) r,
                LATERAL (SELECT id, test_name, planned FROM trials
                         WHERE id >= r.id << 32 AND id < (r.id << 32) + $4 AND id & 65535 = 0
                           AND dataset IS NULL AND test_name = ANY($2)) t
           ORDER BY t.test_name, t.id DESC""",
        *(agent, names, among_runs, trial_ids.live_span_of(0)[0]),
    )
    return [(row[0], row[1], row[2]) for row in rows]


async def latest_runs(sql: Sql, agent: int, dataset: str, limit: int) -> list[StoredRun]:
    query = f"""{RUNS} WHERE r.agent_id = $1
                AND EXISTS (SELECT FROM run_datasets d WHERE d.run_id = r.id AND d.name = $2)
                ORDER BY r.id DESC LIMIT $3"""
    return [run_from(row) for row in await sql.fetch(query, agent, dataset, limit)]
