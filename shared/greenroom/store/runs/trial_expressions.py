"""The SQL expressions that queries on trials share. `trial_ids` says how a trial's key is laid out."""

import sqlalchemy as sa
from sqlalchemy import bindparam

from greenroom.store.base import trial_ids
from greenroom.store.base.expressions import constant
from greenroom.store.tables.runs import trials
from greenroom.verdicts.status import Status

IN_SPAN = trials.c.id.between(bindparam("first"), bindparam("last"))
"""The trial's key is in the range that `span` gives."""

TEST_KEY = trials.c.id.op(">>")(constant(16))
"""A number that the repeats of one test in one run share."""

FIRST_OF_TEST = TEST_KEY.op("<<")(constant(16))
"""The key of the first repeat of the trial's test."""


def span(keys: tuple[int, int]) -> dict[str, int]:
    """Return the parameters of `IN_SPAN`."""
    first, last = keys
    return {"first": first, "last": last}


def has_status(*statuses: Status, source: sa.FromClause = trials) -> sa.ColumnElement[bool]:
    return source.c.status.in_([constant(status) for status in statuses])


def is_spared(source: sa.FromClause = trials) -> sa.ColumnElement[bool]:
    """Test whether the trial was skipped because its test's verdict was settled without it."""
    return sa.and_(has_status("skipped", source=source), source.c.held)


def trials_of_test(first: sa.ColumnElement[int]) -> sa.FromClause:
    """Select the trials of the test whose first key is `first`, to join to the table that `first` comes from."""
    # The ORDER BY keeps the planner from merging this into the outer query, so it reads one index range for each test.
    return sa.select(trials).where(trials.c.id.between(first, first + constant(0xFFFF))).order_by(trials.c.id).lateral()


def is_of_run(run: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Test whether the trial is one of the run's own, as opposed to another run's or the live release's."""
    first = run.op("<<")(constant(32))
    return sa.and_(trials.c.id >= first, trials.c.id < first + constant(trial_ids.live_span_of(0)[0]))
