"""Making and reading runs and their trials. What moves them along is in `queue`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypedDict

from greenroom.core.errors import Cause
from greenroom.core.jsons import JsonObject
from greenroom.core.usage import Usage
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Row, Sql, new_id
from greenroom.store.runs import datasets
from greenroom.store.runs.early_stopping import SPARED, pace
from greenroom.store.runs.regressions import Regression, as_stored, from_stored
from greenroom.store.runs.retention import EXPIRES_AT
from greenroom.verdicts.datasets import DatasetTally
from greenroom.verdicts.gate import RunMark
from greenroom.verdicts.groups import Grouping
from greenroom.verdicts.status import Status, Verdict

USAGE = "tokens, input_tokens, output_tokens, cost, estimated"
REMOTE_MARK = "remote"
"""Among a run's stored options, where the agent that plays it runs elsewhere."""
PROBE_MARK = "probe"
"""Among a probe's stored options."""
NO_PROBE = f"NOT r.options ? '{PROBE_MARK}'"


class Unplayed(TypedDict):
    """The verdict of all the trials that were still queued when a run stopped.

    It is kept once, on the run, so that stopping rewrites none of them. Their rows go on saying `queued`.
    """

    status: Verdict
    cause: Cause | None
    reason: str


@dataclass(slots=True)
class StoredRun:
    usage: Usage
    regression: Regression | None
    id: int
    public_id: str
    company: int
    agent: int
    agent_name: str
    snapshot: int
    content_hash: str
    options: JsonObject
    counts_for_gate: bool
    can_shut_gate: bool
    status: Status
    queued: int
    running: int
    ended: dict[str, int]
    """How many trials have each verdict."""
    test_count: int
    """A dataset counts as one, or as none if it is `report_only`."""
    test_verdicts: dict[str, int]
    pass_all_k: dict[str, float]
    grouping: Grouping | None
    cause: Cause | None
    reason: str | None
    stored_bytes: int
    stored_cap_reached: bool
    rating_counts: dict[str, int]
    """Ratings that are `up` and `down`, and evaluations that `passed` and `failed`."""
    kept: bool
    expires_at: datetime | None
    unplayed: Unplayed | None
    suspect_cap: int | None
    """How many may play at once, while some of its trials may be what kills workers."""
    saved_trials: int
    saved_tokens: int
    check_digest: str | None
    started_by: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def is_probe(self) -> bool:
        return PROBE_MARK in self.options

    @property
    def mark(self) -> RunMark:
        return RunMark(self.public_id, self.id)


RUNS = f"""
    SELECT {USAGE}, r.regression,
           r.id, r.public_id, r.company_id, r.agent_id, a.name, r.snapshot_id, s.content_hash, r.options,
           r.counts_for_gate, r.can_shut_gate, r.status, r.queued, r.running, r.ended, r.test_count, r.test_verdicts,
           r.pass_all_k, r.grouping, r.cause, r.reason, r.stored_bytes,
           r.stored_cap_reached, r.rating_counts, r.kept, {EXPIRES_AT},
           r.unplayed, r.suspect_cap, r.saved_trials, r.saved_tokens, r.check_digest, r.started_by,
           r.created_at, r.started_at, r.finished_at
    FROM runs r JOIN agents a ON a.id = r.agent_id JOIN snapshots s ON s.id = r.snapshot_id"""


def run_from(row: Row) -> StoredRun:
    return StoredRun(Usage(*row[:5]), from_stored(row[5]), *row[6:])


async def _first(sql: Sql, condition: str, *args: object) -> StoredRun | None:
    row = await sql.fetchrow(f"{RUNS} WHERE {condition} ORDER BY r.id DESC LIMIT 1", *args)
    return run_from(row) if row else None


async def find_run(sql: Sql, company: int, public_id: str) -> StoredRun | None:
    return await _first(sql, "r.company_id = $1 AND r.public_id = $2", company, public_id)


async def open_run_of(sql: Sql, agent: int) -> str | None:
    query = "SELECT public_id FROM runs WHERE agent_id = $1 AND finished_at IS NULL ORDER BY admitted DESC LIMIT 1"
    public_id: str | None = await sql.fetchval(query, agent)
    return public_id


@dataclass(frozen=True, slots=True)
class CheckMark:
    """How a `check` knows its run again: by its idempotency key, or else by its content and options."""

    digest: str
    key: str | None


async def check_to_rejoin(sql: Sql, agent: int, mark: CheckMark) -> StoredRun | None:
    if mark.key:
        condition = "r.agent_id = $1 AND r.check_key = $2 AND r.created_at > now() - interval '1 day'"
        return await _first(sql, condition, agent, mark.key)
    condition = """r.agent_id = $1 AND r.check_digest = $2 AND r.delivered_at IS NULL
                   AND (r.finished_at IS NULL OR r.finished_at > now() - interval '1 hour')"""
    return await _first(sql, condition, agent, mark.digest)


async def mark_delivered(sql: Sql, run: int) -> bool:
    """True the first time."""
    query = "UPDATE runs SET delivered_at = now() WHERE id = $1 AND delivered_at IS NULL RETURNING true"
    return bool(await sql.fetchval(query, run))


async def list_runs(sql: Sql, agent: int, before: int, limit: int) -> list[StoredRun]:
    query = f"{RUNS} WHERE r.agent_id = $1 AND r.id < $2 AND {NO_PROBE} ORDER BY r.id DESC LIMIT $3"
    return [run_from(row) for row in await sql.fetch(query, agent, before, limit)]


@dataclass(frozen=True, slots=True)
class PlannedTest:
    number: int
    """Its place in the suite."""
    name: str
    planned: int
    needed: int
    dataset: int | None = None
    arm: int | None = None
    """The snapshot whose agent plays it, where that is not the run's own."""


@dataclass(frozen=True, slots=True)
class NewRun:
    company: int
    agent: int
    snapshot: int
    """Whose tests are played."""
    arm: int
    """The snapshot whose agent plays them."""
    tests: Sequence[PlannedTest]
    options: JsonObject
    counts_for_gate: bool
    can_shut_gate: bool
    max_running: int | None
    admitted: bool
    started_by: str
    check: CheckMark | None
    datasets: Sequence[DatasetTally] = ()
    regression: Regression | None = None
    live_tests: Sequence[PlannedTest] = ()


async def add_run(sql: Sql, new: NewRun) -> str:
    public_id, tests = new_id("run"), new.tests
    plain = sum(test.dataset is None for test in tests)
    trials = sum(test.planned for test in (*tests, *new.live_tests))
    run = await sql.fetchval(
        """INSERT INTO runs (public_id, company_id, agent_id, snapshot_id, options, counts_for_gate, can_shut_gate,
                             max_running, admitted, started_by, check_digest, check_key, test_count, queued,
                             datasets_alone, regression)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) RETURNING id""",
        *(public_id, new.company, new.agent, new.snapshot, new.options, new.counts_for_gate, new.can_shut_gate),
        *(new.max_running, new.admitted, new.started_by),
        *((new.check.digest, new.check.key) if new.check else (None, None)),
        *(plain + sum(not each.report_only for each in new.datasets), trials, not plain),
        as_stored(new.regression),
    )
    await _add_trials(sql, trial_ids.first_of(run), new.arm, tests)
    if new.live_tests:
        await _add_trials(sql, trial_ids.live_span_of(run)[0], new.arm, new.live_tests)
    await datasets.add(sql, run, new.datasets)
    if new.options.get("stop_early"):
        await pace(sql, run, [trial_ids.span_of(run)])
    return public_id


async def _add_trials(sql: Sql, first: int, arm: int, tests: Sequence[PlannedTest]) -> None:
    await sql.execute(
        """INSERT INTO trials (id, arm, test_number, test_name, planned, needed, dataset)
           SELECT $1 + ((position - 1) << 16) + generate_series(0, planned - 1), coalesce(arm, $2), number, name,
                  planned, needed, dataset
           FROM unnest($3::int[], $4::text[], $5::int[], $6::int[], $7::int[], $8::bigint[])
                WITH ORDINALITY AS t (number, name, planned, needed, dataset, arm, position)""",
        *(first, arm, [test.number for test in tests], [test.name for test in tests]),
        *([test.planned for test in tests], [test.needed for test in tests], [test.dataset for test in tests]),
        [test.arm for test in tests],
    )


class StoredTrial(NamedTuple):
    """A tuple, since they are read in thousands and a frozen dataclass takes several times as long to make."""

    usage: Usage
    id: int
    test_number: int
    test_name: str
    planned: int
    needed: int
    status: Status
    cause: Cause | None
    title: str | None
    reason: str | None
    seconds: float | None
    group_title: str | None
    """Of the group that the judge put it in."""
    evaluations: dict[str, bool] | None
    dataset: int | None
    """For a case, the position in the run of its dataset's first case."""
    spared: bool
    """It was skipped because its test's verdict was settled."""


_UNPLAYED = "(SELECT unplayed FROM runs WHERE id = $1::bigint >> 32)"
_TRIAL = f"""{USAGE}, id, test_number, test_name, planned, needed, status, cause, title, reason, seconds, group_title,
             evaluations, dataset, {SPARED}, CASE WHEN status = 'queued' THEN {_UNPLAYED} END AS unplayed"""
"""For a query whose first argument is a key of the run's."""


def _trial_from(row: Row) -> StoredTrial:
    trial = StoredTrial(Usage(*row[:5]), *row[5:19])
    return trial._replace(**unplayed, title=unplayed["reason"]) if (unplayed := row["unplayed"]) else trial


async def list_trials(
    sql: Sql, first: int, last: int, *, limit: int | None = None, test: str | None = None, status: Status | None = None
) -> list[StoredTrial]:
    """The trials with keys from `first` to `last`."""

    def those(condition: str) -> str:
        return f"""SELECT {_TRIAL} FROM trials WHERE id BETWEEN $1 AND $2 AND ($4::text IS NULL OR test_name = $4)
                   AND {condition} ORDER BY id LIMIT $3"""

    if status in (None, "passed"):
        query = those("($5::text IS NULL OR status = $5)")
    else:
        # Spelled so that the index of trials that did not pass can serve both halves.
        written = those("status = $5 AND status <> 'passed' AND $5 <> 'queued'")
        queued = those(f"status = 'queued' AND coalesce({_UNPLAYED} ->> 'status', 'queued') = $5")
        query = f"({written}) UNION ALL ({queued}) ORDER BY id LIMIT $3"
    rows = await sql.fetch(query, first, last, limit, test, status)
    return [_trial_from(row) for row in rows]


async def trials_of_troubled_tests(sql: Sql, run: int, limit: int, datasets: Sequence[int]) -> list[StoredTrial]:
    """All trials of the first tests that have too few passes: those with a failure first, the skipped ones last.

    Of cases, only those of the datasets at these positions.
    """
    rows = await sql.fetch(
        f"""SELECT {_TRIAL} FROM (
                SELECT id >> 16 << 16 AS test FROM trials
                WHERE id BETWEEN $1 AND $2 AND status <> 'passed' AND (dataset IS NULL OR dataset = ANY ($4::int[]))
                GROUP BY 1 HAVING count(*) > min(planned - needed)
                ORDER BY bool_or(status = 'failed') DESC, bool_and(status IN ('skipped', 'queued')), 1 LIMIT $3
            ) troubled, LATERAL (SELECT * FROM trials WHERE id BETWEEN test AND test + 65535 ORDER BY id) own""",
        *(*trial_ids.span_of(run), limit, datasets),
    )
    return [_trial_from(row) for row in rows]


async def trials_of_tests(sql: Sql, run: int, positions: Sequence[int]) -> list[StoredTrial]:
    rows = await sql.fetch(
        f"""SELECT {_TRIAL} FROM (SELECT $1 + (unnest($2::bigint[]) << 16) AS test) chosen,
                LATERAL (SELECT * FROM trials WHERE id BETWEEN test AND test + 65535 ORDER BY id) own
            ORDER BY id""",
        *(trial_ids.first_of(run), positions),
    )
    return [_trial_from(row) for row in rows]


async def find_trial(sql: Sql, trial: int) -> tuple[StoredTrial, bytes | None] | None:
    """The trial, and its record if one was kept."""
    row = await sql.fetchrow(f"SELECT {_TRIAL}, record FROM trials WHERE id = $1", trial)
    return (_trial_from(row), row["record"]) if row else None
