"""Queries that find where each of an agent's tests and datasets was last played."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlalchemy.dialects.postgresql import distinct_on

from greenroom.store.base.database import Sql
from greenroom.store.base.expressions import constant, is_any_of
from greenroom.store.runs.runs import SELECT_RUNS, StoredRun, run_from
from greenroom.store.runs.trial_expressions import is_of_run
from greenroom.store.tables.runs import run_datasets, runs, trials

_recent = (
    sa.select(runs.c.id, runs.c.public_id)
    .where(runs.c.agent_id == bindparam("agent"), runs.c.can_shut_gate)
    .order_by(runs.c.id.desc())
    .limit(bindparam("among_runs"))
    .subquery()
)
_first_repeats = (
    sa.select(trials.c.id, trials.c.test_name, trials.c.planned)
    .where(
        is_of_run(_recent.c.id),
        trials.c.id.op("&")(constant(0xFFFF)) == constant(0),
        trials.c.dataset.is_(None),
        is_any_of(trials.c.test_name, "names"),
    )
    .lateral()
)
_LAST_PLAYED = (
    sa.select(_recent.c.public_id, _first_repeats.c.id, _first_repeats.c.planned)
    .join_from(_recent, _first_repeats, sa.true())
    .ext(distinct_on(_first_repeats.c.test_name))
    .order_by(_first_repeats.c.test_name, _first_repeats.c.id.desc())
)


async def last_played(sql: Sql, agent: int, names: Sequence[str], among_runs: int) -> list[tuple[str, int, int]]:
    """Return, for each test, the run that last played it and the keys of its first and last trial there.

    Runs in which another agent played, or the library's tests, are left out.
    """
    rows = await sql.all(_LAST_PLAYED, agent=agent, names=names, among_runs=among_runs)
    return [(row["public_id"], row["id"], row["id"] + row["planned"] - 1) for row in rows]


_LATEST_RUNS = (
    SELECT_RUNS.where(
        runs.c.agent_id == bindparam("agent"),
        sa.exists().where(run_datasets.c.run_id == runs.c.id, run_datasets.c.name == bindparam("dataset")),
    )
    .order_by(runs.c.id.desc())
    .limit(bindparam("limit"))
)


async def latest_runs(sql: Sql, agent: int, dataset: str, limit: int) -> list[StoredRun]:
    return [run_from(row) for row in await sql.all(_LATEST_RUNS, agent=agent, dataset=dataset, limit=limit)]
