"""Queries for what an export of a run's results needs beyond its trials."""

import sqlalchemy as sa
from sqlalchemy import func

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.base.expressions import is_any_of
from greenroom.store.runs.trial_expressions import IN_SPAN, span
from greenroom.store.tables.runs import trials


async def evaluation_names(sql: Sql, run: int) -> list[str]:
    query = sa.select(func.jsonb_object_keys(trials.c.evaluations)).where(IN_SPAN).distinct()
    return sorted(await sql.scalars(query, **span(trial_ids.span_of(run))))


_RECORDS = sa.select(trials.c.id, trials.c.record).where(is_any_of(trials.c.id, "ids"), trials.c.record.is_not(None))


async def records_of(sql: Sql, trials: list[int]) -> dict[int, bytes]:
    return {row["id"]: row["record"] for row in await sql.all(_RECORDS, ids=trials)}
