"""The datasets of a run. Each keeps a count of its cases' verdicts, so a batch of results reads no other case."""

from collections.abc import Collection, Sequence

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.verdicts.datasets import DatasetTally

_COLUMNS = "position, name, cases, needed, tolerated, report_only, evaluations"
_OF_RUN = f"SELECT {_COLUMNS}, case_verdicts FROM run_datasets WHERE run_id = $1"


async def add(sql: Sql, run: int, datasets: Sequence[DatasetTally]) -> None:
    if datasets:
        await sql.executemany(
            f"INSERT INTO run_datasets (run_id, {_COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            [(run, d.position, d.name, d.cases, d.needed, d.tolerated, d.report_only, d.evaluations) for d in datasets],
        )


async def of_run(sql: Sql, run: int, after: int = -1, limit: int | None = None) -> list[DatasetTally]:
    rows = await sql.fetch(f"{_OF_RUN} AND position > $2::bigint ORDER BY position LIMIT $3", run, after, limit)
    return [DatasetTally(*row) for row in rows]


async def at(sql: Sql, run: int, positions: Collection[int]) -> list[DatasetTally]:
    rows = await sql.fetch(f"{_OF_RUN} AND position = ANY ($2::int[])", run, list(positions)) if positions else []
    return [DatasetTally(*row) for row in rows]


async def save(sql: Sql, run: int, datasets: Sequence[DatasetTally]) -> None:
    if datasets:
        await sql.executemany(
            "UPDATE run_datasets SET case_verdicts = $3 WHERE run_id = $1 AND position = $2",
            [(run, each.position, each.case_verdicts) for each in datasets],
        )


def span_of(run: int, datasets: Sequence[DatasetTally]) -> tuple[int, int]:
    """The first and last key of the trials of datasets that follow one another."""
    last = datasets[-1]
    return trial_ids.first_of(run, datasets[0].position), trial_ids.first_of(run, last.position + last.cases) - 1


async def evaluation_counts(sql: Sql, first: int, last: int) -> dict[int, dict[str, tuple[int, int]]]:
    """By dataset and evaluation, how many trials passed it and how many failed it."""
    rows = await sql.fetch(
        """SELECT dataset, key, count(*) FILTER (WHERE value = 'true'), count(*) FILTER (WHERE value = 'false')
           FROM trials, jsonb_each(evaluations) WHERE id BETWEEN $1 AND $2 GROUP BY 1, 2 ORDER BY 1, 2""",
        *(first, last),
    )
    counts: dict[int, dict[str, tuple[int, int]]] = {}
    for dataset, name, passed, failed in rows:
        counts.setdefault(dataset, {})[name] = passed, failed
    return counts
