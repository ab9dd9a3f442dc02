"""What an export of a run's results needs beyond its trials."""

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql


async def evaluation_names(sql: Sql, run: int) -> list[str]:
    query = "SELECT DISTINCT jsonb_object_keys(evaluations) FROM trials WHERE id BETWEEN $1 AND $2"
    return sorted(name for (name,) in await sql.fetch(query, *trial_ids.span_of(run)))


async def records_of(sql: Sql, trials: list[int]) -> dict[int, bytes]:
    query = "SELECT id, record FROM trials WHERE id = ANY ($1::bigint[]) AND record IS NOT NULL"
    return {row["id"]: row["record"] for row in await sql.fetch(query, trials)}
