"""Queries on a run's datasets. Each keeps a count of its cases' verdicts, so a batch of results reads no other case."""

from collections.abc import Collection, Sequence
from dataclasses import asdict

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql, from_row
from greenroom.store.base.expressions import constant, count_where, is_any_of
from greenroom.store.runs.trial_expressions import IN_SPAN
from greenroom.store.tables.runs import run_datasets, trials
from greenroom.verdicts.datasets import DatasetTally

_ADD = insert(run_datasets)
_OF_RUN = sa.select(run_datasets).where(run_datasets.c.run_id == bindparam("run"))
_PAGE = (
    _OF_RUN.where(run_datasets.c.position > bindparam("after", type_=sa.BigInteger))
    .order_by(run_datasets.c.position)
    .limit(bindparam("limit"))
)
_AT_POSITIONS = _OF_RUN.where(is_any_of(run_datasets.c.position, "positions"))
_SAVE = run_datasets.update().where(
    run_datasets.c.run_id == bindparam("run"), run_datasets.c.position == bindparam("dataset")
)


async def add(sql: Sql, run: int, datasets: Sequence[DatasetTally]) -> None:
    await sql.execute_many(_ADD, [{"run_id": run, **asdict(each)} for each in datasets])


async def of_run(sql: Sql, run: int, after: int = -1, limit: int | None = None) -> list[DatasetTally]:
    return [from_row(DatasetTally, row) for row in await sql.all(_PAGE, run=run, after=after, limit=limit)]


async def at(sql: Sql, run: int, positions: Collection[int]) -> list[DatasetTally]:
    rows = await sql.all(_AT_POSITIONS, run=run, positions=list(positions)) if positions else []
    return [from_row(DatasetTally, row) for row in rows]


async def save(sql: Sql, run: int, datasets: Sequence[DatasetTally]) -> None:
    await sql.execute_many(
        _SAVE, [{"run": run, "dataset": each.position, "case_verdicts": each.case_verdicts} for each in datasets]
    )


def span_of(run: int, datasets: Sequence[DatasetTally]) -> tuple[int, int]:
    """Return the first and last key of the trials of datasets that follow one another."""
    last = datasets[-1]
    return trial_ids.first_of(run, datasets[0].position), trial_ids.first_of(run, last.position + last.cases) - 1


_evaluation = func.jsonb_each(trials.c.evaluations).table_valued("key", "value")
_EVALUATION_COUNTS = (
    sa.select(
        trials.c.dataset,
        _evaluation.c.key,
        count_where(_evaluation.c.value == constant("true")).label("passed"),
        count_where(_evaluation.c.value == constant("false")).label("failed"),
    )
    .join_from(trials, _evaluation, sa.true())
    .where(IN_SPAN)
    .group_by(trials.c.dataset, _evaluation.c.key)
    .order_by(trials.c.dataset, _evaluation.c.key)
)


async def evaluation_counts(sql: Sql, first: int, last: int) -> dict[int, dict[str, tuple[int, int]]]:
    """Count, by dataset and evaluation, how many trials passed it and how many failed it."""
    counts: dict[int, dict[str, tuple[int, int]]] = {}
    for row in await sql.all(_EVALUATION_COUNTS, first=first, last=last):
        counts.setdefault(row["dataset"], {})[row["key"]] = row["passed"], row["failed"]
    return counts
