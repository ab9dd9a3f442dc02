"""Comparisons with the live release: on the run that makes one, and for the gate, where they outlive the run."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from greenroom.core.errors import Cause
from greenroom.core.jsons import Json
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.verdicts.gate import RunMark
from greenroom.verdicts.regression import Pair, Result, Side, WorseTest


@dataclass(frozen=True)
class Regression:
    release_id: str
    """The release that was live when the run was started."""
    release_number: int
    max_drop: float
    shared_tests: int
    """Tests and cases that both sides play."""
    left_out: int
    """Those that are new or rewritten, and so say nothing of a drop."""
    summary: str
    result: Result | None = None
    """None until the run ends."""
    drop: float | None = None
    """In mean pass rate. Below 0 it is a gain."""
    interval: tuple[float, float] | None = None
    repeats_to_settle: int | None = None
    worst_tests: list[WorseTest] = field(default_factory=list)
    live_trials: dict[str, int] = field(default_factory=dict)
    """How many of the live release's trials are `pending`, and how many have each verdict."""


_STORED = TypeAdapter[Regression | None](Regression | None)


def from_stored(value: Json) -> Regression | None:
    return _STORED.validate_python(value)


def as_stored(regression: Regression | None) -> Json:
    return _STORED.dump_python(regression, mode="json")


async def save(sql: Sql, run: int, regression: Regression) -> None:
    await sql.execute("UPDATE runs SET regression = $2 WHERE id = $1", run, as_stored(regression))


async def live_statuses(sql: Sql, run: int) -> dict[str, int]:
    query = "SELECT status, count(*) FROM trials WHERE id BETWEEN $1 AND $2 GROUP BY 1"
    return {row[0]: row[1] for row in await sql.fetch(query, *trial_ids.live_span_of(run))}


async def live_trouble(sql: Sql, run: int) -> tuple[Cause | None, str] | None:
    """Why a trial of the live release has no verdict. A secret's fault comes first."""
    row = await sql.fetchrow(
        """SELECT cause, reason FROM trials
           WHERE id BETWEEN $1 AND $2 AND status IN ('could_not_run', 'out_of_budget') AND status <> 'passed'
           ORDER BY cause IS DISTINCT FROM 'credential', id LIMIT 1""",
        *trial_ids.live_span_of(run),
    )
    return (row[0], row[1]) if row else None


async def pairs(sql: Sql, run: int) -> list[Pair]:
    rows = await sql.fetch(
        """SELECT min(id), test_name, dataset, count(*) FILTER (WHERE status = 'passed'),
                  count(*) FILTER (WHERE status = 'failed'), planned
           FROM trials WHERE id BETWEEN $1 AND $2 GROUP BY id >> 16, test_name, dataset, planned ORDER BY 1""",
        *trial_ids.whole_span_of(run),
    )
    live = {row[1]: Side(*row[3:]) for row in rows if trial_ids.is_live(row[0])}
    own = (row for row in rows if not trial_ids.is_live(row[0]) and row[1] in live)
    return [Pair(row[1], live[row[1]], Side(*row[3:]), row[2]) for row in own]


async def count_worse(sql: Sql, snapshot: int, run: RunMark) -> None:
    """Among the snapshot's failed runs, so that a release shows the tries that it took. Call it before `note`."""
    await sql.execute(
        """INSERT INTO gates AS g (snapshot_id, failed_runs) SELECT $1, 1 WHERE NOT EXISTS (
               SELECT FROM regressions WHERE snapshot_id = $1 AND run_order = $2 AND regression ->> 'result' = 'worse')
           ON CONFLICT (snapshot_id) DO UPDATE SET failed_runs = g.failed_runs + 1""",
        *(snapshot, run.order),
    )


async def note(sql: Sql, snapshot: int, run: RunMark, regression: Regression) -> None:
    """The gate's row is locked as for a failure, so that publishing either sees this or has already ended."""
    await sql.execute(
        """INSERT INTO gates AS g (snapshot_id) VALUES ($1)
           ON CONFLICT (snapshot_id) DO UPDATE SET failed_runs = g.failed_runs""",
        snapshot,
    )
    await sql.execute(
        """INSERT INTO regressions (snapshot_id, run_order, run_id, regression) VALUES ($1, $2, $3, $4)
           ON CONFLICT (snapshot_id, run_order) DO UPDATE SET regression = $4""",
        *(snapshot, run.order, run.id, as_stored(regression)),
    )


async def deciding(sql: Sql, snapshot: int | None, release_id: str | None) -> tuple[str, Regression] | None:
    """The latest run to find the snapshot `no_worse` or `worse` than the release, or else the latest to try."""
    row = await sql.fetchrow(
        """SELECT run_id, regression FROM regressions WHERE snapshot_id = $1 AND regression ->> 'release_id' = $2
           ORDER BY regression ->> 'result' = 'inconclusive', run_order DESC LIMIT 1""",
        *(snapshot, release_id),
    )
    return (row[0], found) if row and (found := from_stored(row[1])) else None
