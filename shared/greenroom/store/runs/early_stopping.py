"""Holding back the repeats that may not be needed. Call these with the run locked.

A held trial stays `queued`, and no worker leases it. If its test is settled without it, it becomes `skipped` and stays
held: it was spared.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.store.base.database import Sql
from greenroom.verdicts.early_stopping import surely_needed
from greenroom.verdicts.status import Tally

SPARED = "(status = 'skipped' AND held)"
_TITLE, _REASON = "Not needed", "The test's verdict was settled without this trial."


@dataclass(frozen=True)
class Saved:
    trials: int
    tokens: int
    """An estimate: each spared trial at the mean of its test's judged ones."""


async def pace(sql: Sql, run: int, spans: Sequence[tuple[int, int]]) -> Saved:
    """For the tests in these spans of keys, let play just the trials that are surely needed. Returns what is spared."""
    rows = await sql.fetch(
        """SELECT own.* FROM unnest($1::bigint[], $2::bigint[]) AS span (first, last), LATERAL (
               SELECT planned, needed, count(*) FILTER (WHERE status = 'passed'),
                      count(*) FILTER (WHERE status = 'failed'), count(*) FILTER (WHERE status = 'running'),
                      array_agg(id ORDER BY id) FILTER (WHERE status = 'queued'),
                      array_agg(id) FILTER (WHERE status = 'queued' AND held),
                      avg(tokens::float8) FILTER (WHERE status IN ('passed', 'failed'))
               FROM trials WHERE id BETWEEN first AND last AND planned > 1
               GROUP BY id >> 16, planned, needed HAVING bool_or(status = 'queued')) own""",
        *([first for first, _ in spans], [last for _, last in spans]),
    )
    was_held, held, spared, tokens = set[int](), set[int](), set[int](), 0.0
    for planned, needed, passed, failed, running, queued, own_held, mean_tokens in rows:
        was_held.update(own_held or ())
        if wanted := surely_needed(Tally(planned, needed, passed, failed)):
            held.update(queued[max(0, wanted - running) :])
        else:
            spared.update(queued)
            tokens += len(queued) * mean_tokens
    if flipped := (held ^ was_held) - spared:
        await sql.execute("UPDATE trials SET held = NOT held WHERE id = ANY ($1::bigint[])", list(flipped))
    if spared:
        query = (
            "UPDATE trials SET status = 'skipped', held = true, title = $2, reason = $3 WHERE id = ANY ($1::bigint[])"
        )
        await sql.execute(query, list(spared), _TITLE, _REASON)
    saved = Saved(len(spared), round(tokens))
    if flipped or spared:
        await sql.execute(
            """UPDATE runs SET held = held + $2, saved_trials = saved_trials + $3, saved_tokens = saved_tokens + $4
               WHERE id = $1""",
            *(run, len(held) - len(was_held), saved.trials, saved.tokens),
        )
    return saved
