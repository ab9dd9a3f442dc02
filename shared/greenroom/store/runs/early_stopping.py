"""Early stopping holds back the repeats that may not be needed.

A held trial stays `queued`, and no worker leases it. If its test is settled without it, it becomes `skipped` and stays
held, and is then called spared.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import bindparam

from greenroom.store.base.database import Sql
from greenroom.store.base.expressions import is_any_of
from greenroom.store.tables.runs import runs, trials
from greenroom.verdicts.early_stopping import trials_surely_needed
from greenroom.verdicts.status import Tally

_TITLE, _REASON = "Not needed", "The test's verdict was settled without this trial."


@dataclass(frozen=True)
class Saved:
    trials: int
    tokens: int
    """An estimate: each spared trial at the mean of its test's judged ones."""


_TESTS_WITH_QUEUED_TRIALS = sa.text("""
    SELECT own.* FROM unnest(CAST(:firsts AS bigint[]), CAST(:lasts AS bigint[])) AS span (first, last), LATERAL (
        SELECT planned, needed, count(*) FILTER (WHERE status = 'passed') AS passed,
               count(*) FILTER (WHERE status = 'failed') AS failed,
               count(*) FILTER (WHERE status = 'running') AS running,
               array_agg(id ORDER BY id) FILTER (WHERE status = 'queued') AS queued,
               array_agg(id) FILTER (WHERE status = 'queued' AND held) AS held,
               avg(tokens::float8) FILTER (WHERE status IN ('passed', 'failed')) AS mean_tokens
        FROM trials WHERE id BETWEEN first AND last AND planned > 1
        GROUP BY id >> 16, planned, needed HAVING bool_or(status = 'queued')) own""")
_FLIP_HELD = trials.update().where(is_any_of(trials.c.id, "ids")).values(held=~trials.c.held)
_SPARE = (
    trials.update()
    .where(is_any_of(trials.c.id, "ids"))
    .values(status="skipped", held=True, title=_TITLE, reason=_REASON)
)
_COUNT = (
    runs.update()
    .where(runs.c.id == bindparam("run"))
    .values(
        held=runs.c.held + bindparam("more_held"),
        saved_trials=runs.c.saved_trials + bindparam("more_trials"),
        saved_tokens=runs.c.saved_tokens + bindparam("more_tokens"),
    )
)


async def release_needed_trials(sql: Sql, run: int, spans: Sequence[tuple[int, int]]) -> Saved:
    """Release only the trials that are surely needed, for the tests in these spans of keys. Return what was spared.

    Call it with the run locked.
    """
    tests = await sql.all(
        _TESTS_WITH_QUEUED_TRIALS, firsts=[first for first, _ in spans], lasts=[last for _, last in spans]
    )
    was_held, held, spared, tokens = set[int](), set[int](), set[int](), 0.0
    for test in tests:
        was_held.update(test["held"] or ())
        tally = Tally(planned=test["planned"], needed=test["needed"], passed=test["passed"], failed=test["failed"])
        if wanted := trials_surely_needed(tally):
            held.update(test["queued"][max(0, wanted - test["running"]) :])
        else:
            spared.update(test["queued"])
            tokens += len(test["queued"]) * test["mean_tokens"]
    if flipped := (held ^ was_held) - spared:
        await sql.execute(_FLIP_HELD, ids=list(flipped))
    if spared:
        await sql.execute(_SPARE, ids=list(spared))
    saved = Saved(len(spared), round(tokens))
    if flipped or spared:
        await sql.execute(
            _COUNT, run=run, more_held=len(held) - len(was_held), more_trials=saved.trials, more_tokens=saved.tokens
        )
    return saved
