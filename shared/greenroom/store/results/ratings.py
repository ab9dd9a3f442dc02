"""Ratings of trials. Their counts are kept on the run, so that reading a run reads none of its trials."""

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.verdicts.ratings import Rating


async def between(sql: Sql, first: int, last: int) -> dict[int, Rating]:
    rows = await sql.fetch("SELECT trial, rating FROM ratings WHERE trial BETWEEN $1 AND $2", first, last)
    return {row["trial"]: row["rating"] for row in rows}


async def rate(sql: Sql, trial: int, rating: Rating | None) -> bool:
    """True if it changed anything. Call it with the run locked."""
    run = trial_ids.run_of(trial)
    before = await sql.fetchval("DELETE FROM ratings WHERE trial = $1 RETURNING rating", trial)
    if rating:
        await sql.execute("INSERT INTO ratings (trial, run_id, rating) VALUES ($1, $2, $3)", trial, run, rating)
    await sql.execute(
        """UPDATE runs SET rating_counts = rating_counts || jsonb_build_object(
               'up', coalesce((rating_counts -> 'up')::int, 0) + $2,
               'down', coalesce((rating_counts -> 'down')::int, 0) + $3)
           WHERE id = $1""",
        *(run, *((rating == each) - (before == each) for each in ("up", "down"))),
    )
    return bool(before != rating)


async def count_evaluations(sql: Sql, run: int) -> None:
    await sql.execute(
        """UPDATE runs SET rating_counts = rating_counts || (
               SELECT jsonb_build_object('passed', count(*) FILTER (WHERE value = 'true'),
                                         'failed', count(*) FILTER (WHERE value = 'false'))
               FROM trials, jsonb_each(evaluations)
               WHERE trials.id BETWEEN $2 AND $3 AND trials.status IN ('passed', 'failed'))
           WHERE id = $1""",
        *(run, *trial_ids.span_of(run)),
    )
