"""The runs that played one dataset."""

from greenroom.store.database import Sql
from greenroom.store.runs import RUNS, StoredRun, run_from


async def latest(sql: Sql, agent: int, dataset: str, limit: int) -> list[StoredRun]:
    query = f"""{RUNS} WHERE r.agent_id = $1
                AND EXISTS (SELECT FROM run_datasets d WHERE d.run_id = r.id AND d.name = $2)
                ORDER BY r.id DESC LIMIT $3"""
    return [run_from(row) for row in await sql.fetch(query, agent, dataset, limit)]
