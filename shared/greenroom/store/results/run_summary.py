"""How a run's tests stand, summed up in Postgres so that only the trials of one page are read in full."""

from collections.abc import Sequence
from typing import NamedTuple

from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs.early_stopping import SPARED
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.status import TALLIED, Status, Tally

_TRIALS = f"""(
    SELECT id, test_name, dataset, planned, needed, reason,
           CASE WHEN status = 'queued' THEN coalesce($3, status) ELSE status END AS status,
           CASE WHEN status = 'queued' THEN $4::text WHEN NOT {SPARED} THEN coalesce(group_title, title) END AS title
    FROM trials WHERE id BETWEEN $1 AND $2) own"""


def _of(run: StoredRun) -> tuple[int, int, str | None, str | None]:
    """The arguments of `_TRIALS`."""
    status, title = (run.unplayed["status"], run.unplayed["reason"]) if run.unplayed else (None, None)
    return *trial_ids.span_of(run.id), status, title


async def positions_by_tally(
    sql: Sql, run: StoredRun, *, search: str | None, dataset: str | None, title: str | None
) -> dict[Tally, list[int]]:
    counts = ", ".join(f"count(*) FILTER (WHERE status = '{each}') AS {each}" for each in TALLIED)
    tally = f"planned, needed, {', '.join(TALLIED)}"
    rows = await sql.fetch(
        f"""SELECT array_agg(position), {tally} FROM (
                SELECT (id >> 16) & 65535 AS position, min(planned) AS planned, min(needed) AS needed, {counts}
                FROM {_TRIALS}
                WHERE ($5::text IS NULL OR strpos(lower(test_name), lower($5)) > 0)
                  AND ($6::text IS NULL
                       OR dataset = (SELECT position FROM run_datasets WHERE run_id = $1::bigint >> 32 AND name = $6))
                GROUP BY 1 HAVING $7::text IS NULL OR bool_or(title = $7)
            ) tests GROUP BY {tally}""",
        *(*_of(run), search, dataset, title),
    )
    return {Tally(*row[1:]): row[0] for row in rows}


class StoredReason(NamedTuple):
    title: str
    status: Status
    trials: int
    tests: int
    first_trial: int


async def reasons(sql: Sql, run: StoredRun, offset: int, limit: int) -> list[StoredReason]:
    rows = await sql.fetch(
        f"""SELECT title, status, count(*), count(DISTINCT id >> 16), min(id) FROM {_TRIALS}
            WHERE status NOT IN ('passed', 'queued', 'running') AND title IS NOT NULL
            GROUP BY 1, 2 ORDER BY status <> 'failed', 3 DESC, 5 OFFSET $5 LIMIT $6""",
        *(*_of(run), offset, limit),
    )
    return [StoredReason(*row) for row in rows]


async def median_seconds(sql: Sql, runs: Sequence[int], sample: int) -> dict[int, float | None]:
    """For each run, of the judged trials among its first `sample`."""
    rows = await sql.fetch(
        """SELECT run, (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM (
                            SELECT seconds, status FROM trials WHERE id >= run << 32 AND id < (run << 32) + $3
                            ORDER BY id LIMIT $2) sample
                        WHERE status IN ('passed', 'failed'))
           FROM unnest($1::bigint[]) run""",
        *(runs, sample, trial_ids.live_span_of(0)[0]),
    )
    return {row[0]: row[1] for row in rows}
