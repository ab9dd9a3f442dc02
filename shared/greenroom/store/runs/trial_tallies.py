"""Queries that count each test's trials by status, from which the verdicts of tests and datasets follow."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from greenroom.store.base.database import Row, Sql, from_row
from greenroom.store.base.expressions import constant, count_where, unnested
from greenroom.store.runs.runs import Unplayed
from greenroom.store.runs.trial_expressions import IN_SPAN, has_status, is_spared, span, trials_of_test
from greenroom.store.tables.runs import trials
from greenroom.verdicts.datasets import Tallies
from greenroom.verdicts.status import TALLIED, Tally, Verdict


def _select_tests(source: sa.FromClause, queued_as: Verdict | None = None) -> sa.Select[*tuple[Any, ...]]:
    """Select each test's dataset and the fields of its `Tally`."""
    test = (source.c.dataset, source.c.planned, source.c.needed)
    counts = (
        count_where(has_status(status, "queued" if status == queued_as else status, source=source)).label(status)
        for status in TALLIED
    )
    return sa.select(*test, *counts, count_where(is_spared(source)).label("spared")).group_by(
        source.c.id.op(">>")(constant(16)), *test
    )


def _count_alike(tests: sa.Subquery) -> sa.ClauseElement:
    return sa.select(tests, func.count().label("tests")).group_by(*tests.c)


def _tallies_from(rows: Iterable[Row]) -> Tallies:
    tallies = defaultdict[int | None, Counter[Tally]](Counter)
    for row in rows:
        tallies[row["dataset"]][from_row(Tally, row)] = row["tests"]
    return tallies


@cache
def _tallies_in_span(queued_as: Verdict | None) -> sa.ClauseElement:
    return _count_alike(_select_tests(trials, queued_as).where(IN_SPAN).subquery())


async def tallies_between(sql: Sql, keys: tuple[int, int], unplayed: Unplayed | None) -> Tallies:
    """Tally the tests in this range of keys. Queued trials count as `unplayed` says, if it is given."""
    return _tallies_from(await sql.all(_tallies_in_span(unplayed["status"] if unplayed else None), **span(keys)))


_chosen = unnested("first_trials")
_of_chosen = trials_of_test(_chosen.c.value)
_TALLIES_OF_TESTS = _count_alike(_select_tests(_of_chosen).join_from(_chosen, _of_chosen, sa.true()).subquery())


async def tallies_around(sql: Sql, trials: Iterable[int]) -> Tallies:
    """Tally only the tests that these trials belong to."""
    first_trials = list({trial >> 16 << 16 for trial in trials})
    return _tallies_from(await sql.all(_TALLIES_OF_TESTS, first_trials=first_trials) if first_trials else ())
