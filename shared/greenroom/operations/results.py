"""Reading runs, their tests and their trials."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import Literal

from greenroom.core import limits
from greenroom.core.errors import Cause, NotFound
from greenroom.core.jsons import Json, JsonObject, loads
from greenroom.core.usage import Usage
from greenroom.document.remote import NOT_SEALED
from greenroom.operations.access import Caller, needs
from greenroom.operations.agents import find
from greenroom.operations.events_links import events_url
from greenroom.operations.paging import Page, Paging
from greenroom.store import ratings, run_datasets, runs, trial_ids
from greenroom.store.database import Sql
from greenroom.store.early_stopping import Saved
from greenroom.store.regressions import Regression
from greenroom.store.runs import StoredRun, StoredTrial
from greenroom.store.signals import until
from greenroom.verdicts.groups import Grouping
from greenroom.verdicts.ratings import Rating, Ratings, ratings_from
from greenroom.verdicts.statistics import Badge, badge, pass_rate_interval
from greenroom.verdicts.status import VERDICTS, Status, Tally

POLL_SECONDS = 0.5
GROUPING_WAIT_SECONDS = 15

Side = Literal["own", "live"]
"""Who played a trial: the run's agent, or the live release that it is compared with."""


@dataclass(frozen=True)
class Counts:
    total: int
    pending: int
    """Without a verdict yet."""
    passed: int = 0
    failed: int = 0
    could_not_run: int = 0
    out_of_budget: int = 0
    cancelled: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class TrialCounts(Counts):
    queued: int = 0
    running: int = 0


@dataclass(frozen=True)
class Run:
    id: str
    agent: str
    status: Status
    cause: Cause | None
    reason: str | None
    """Why it stopped early, or has no verdict."""
    content_hash: str
    counts_for_gate: bool
    """A pass opens the gate for `content_hash`."""
    is_probe: bool
    """Broken agents play it, and its verdict is on the tests. See GET /v1/runs/{run_id}/probe."""
    options: JsonObject
    tests: Counts
    trials: TrialCounts
    """Its own. The live release's are counted in `regression`, and their spending in `usage`."""
    regression: Regression | None
    """The comparison with the live release, where the gate asks for one. A run passes only if it is `no_worse`."""
    usage: Usage
    saved: Saved | None
    """What `stop_early` has spared. Those trials count as `skipped`. None without it."""
    pass_all_k: dict[str, float]
    ratings: Ratings
    grouping: Grouping | None
    """Of judged failures by the judge, after the run's end. None where there is nothing to group."""
    started_by: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    kept: bool
    expires_at: datetime | None
    """When its results go. None while it is unfinished or kept, and where a release rests on it."""
    stored_cap_reached: bool
    """It has stored all that a run may, so some trials have a verdict and a reason but no record."""
    events_url: str | None
    """A signed path to its events, which needs no key. None where the run is written to a log or a webhook."""
    not_sealed: str | None
    """Said of an agent that runs elsewhere."""


@dataclass(frozen=True)
class Bucket:
    """The trials of one test that ended for the same reason."""

    title: str
    grouped_by: Literal["check", "judge"]
    status: Status
    count: int
    reason: str | None
    trial_ids: list[str]

    @property
    def summary(self) -> str:
        """A reason already names its check, so only a judge's title adds to it."""
        return f"{self.title}: {self.reason}" if self.grouped_by == "judge" else self.reason or self.title


@dataclass(frozen=True)
class TestResult:
    name: str
    status: Status
    cause: Cause | None
    reason: str | None
    passed: int
    judged: int
    planned: int
    spared: int
    """Planned trials that `stop_early` skipped. The rate, interval and badge leave them out."""
    pass_rate: float
    """Passed over planned, less the spared."""
    interval: tuple[float, float] | None
    """The 95% Wilson interval on the pass rate, widened by any unjudged trials."""
    badge: Badge | None
    """None until every trial has ended, and where none was judged."""
    seconds: float
    buckets: list[Bucket]
    dataset: str | None = None
    """For a case. The run counts that dataset's verdict, and not the case's."""

    @property
    def due(self) -> int:
        return self.planned - self.spared


@dataclass(frozen=True)
class TrialSummary:
    id: str
    run_id: str
    test: str
    repeat: int
    status: Status
    cause: Cause | None
    reason: str | None
    usage: Usage
    seconds: float | None
    side: Side


@dataclass(frozen=True)
class TrialDetail(TrialSummary):
    rating: Rating | None
    record_kept: bool
    """False for a trial that was never played, and past the size that a run may store."""
    turns: list[JsonObject]
    checks: list[JsonObject]
    """Every turn's, each with its `turn`."""
    trace: JsonObject | None
    unused_mocks: list[int]
    offered_mock: Json
    output: JsonObject | None
    """The last turn's, which evaluations' paths select from."""
    evaluations: list[JsonObject]
    """The log: each evaluation's name, path, operator, expected and actual values, outcome and reason."""
    not_sealed: str | None
    """Said of an agent that runs elsewhere."""


def _not_sealed(run: StoredRun) -> str | None:
    return NOT_SEALED if runs.REMOTE_MARK in run.options else None


def _own_trials(run: StoredRun) -> TrialCounts:
    live = run.regression.live_trials if run.regression else {}
    ended = {verdict: count - live.get(verdict, 0) for verdict, count in run.ended.items()}
    pending = run.queued + run.running - live.get("pending", 0)
    running = min(run.running, pending)  # Its own trials are leased first.
    return TrialCounts(pending + sum(ended.values()), pending, **ended, queued=pending - running, running=running)


def shown_run(run: StoredRun, to: Caller | None = None) -> Run:
    """It has an `events_url` only when shown `to` someone."""
    tests = {verdict: run.test_verdicts.get(verdict, 0) for verdict in VERDICTS}
    return Run(
        id=run.public_id,
        agent=run.agent_name,
        status=run.status,
        cause=run.cause,
        reason=run.reason,
        content_hash=run.content_hash,
        counts_for_gate=run.counts_for_gate,
        is_probe=run.is_probe,
        options={name: value for name, value in run.options.items() if name not in (runs.REMOTE_MARK, runs.PROBE_MARK)},
        tests=Counts(run.test_count, run.test_count - sum(tests.values()), *tests.values()),
        trials=_own_trials(run),
        regression=run.regression,
        usage=run.usage,
        saved=Saved(run.saved_trials, run.saved_tokens) if run.options.get("stop_early") else None,
        pass_all_k=run.pass_all_k,
        ratings=ratings_from(run.rating_counts),
        grouping=run.grouping,
        started_by=run.started_by,
        created_at=run.created_at,
        started_at=run.started_at,
        finished_at=run.finished_at,
        kept=run.kept,
        expires_at=run.expires_at,
        stored_cap_reached=run.stored_cap_reached,
        events_url=events_url(to, run.public_id) if to else None,
        not_sealed=_not_sealed(run),
    )


async def find_run(caller: Caller, sql: Sql, run_id: str) -> StoredRun:
    if run := await runs.find_run(sql, caller.company, run_id):
        return run
    raise NotFound(f"There is no run `{run_id}`.")


async def _wait_until(caller: Caller, run_id: str, seconds: float, ready: Callable[[StoredRun], bool]) -> StoredRun:
    now = asyncio.get_running_loop().time
    deadline = now() + seconds
    with caller.services.signals.listening(run_id) as changed:
        while not ready(run := await find_run(caller, caller.services.db, run_id)) and now() < deadline:
            if caller.services.signals.draining:
                break
            await until(changed, min(POLL_SECONDS, deadline - now()))
    return run


async def wait_for_run(caller: Caller, run_id: str, seconds: float) -> StoredRun:
    """The run once it has ended, or as it is when the time is up. No connection is held meanwhile."""
    return await _wait_until(caller, run_id, seconds, lambda run: run.finished_at is not None)


@needs("data:read")
async def get_run(caller: Caller, run_id: str, wait: float = 0) -> Run:
    """Within `wait`, it also waits briefly for a pending grouping, so that the tests read next have their titles."""
    now = asyncio.get_running_loop().time
    deadline = now() + wait
    run = await wait_for_run(caller, run_id, wait)
    if run.grouping == "pending" and (left := min(deadline - now(), GROUPING_WAIT_SECONDS)) > 0:
        run = await _wait_until(caller, run_id, left, lambda run: run.grouping != "pending")
    return shown_run(run, caller)


@needs("data:read")
async def list_runs(caller: Caller, name: str, paging: Paging) -> Page[Run]:
    db = caller.services.db
    found = await runs.list_runs(db, (await find(caller, db, name)).id, paging.before, paging.fetch)
    return paging.page([(run.id, shown_run(run, caller)) for run in found])


def _own_title(trial: StoredTrial) -> str:
    return trial.title or trial.status.capitalize()


def _largest_first(trials: list[StoredTrial], key: Callable[[StoredTrial], object]) -> list[list[StoredTrial]]:
    groups: dict[object, list[StoredTrial]] = {}
    for trial in trials:
        groups.setdefault((trial.status, key(trial)), []).append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def _bucket(run: StoredRun, same: list[StoredTrial]) -> Bucket:
    first, ids = same[0], [trial_ids.public_id(run.public_id, trial.id) for trial in same]
    title = first.group_title or _own_title(first)
    return Bucket(title, "judge" if first.group_title else "check", first.status, len(same), first.reason, ids)


def buckets_of(run: StoredRun, trials: list[StoredTrial]) -> list[Bucket]:
    """Of one test's trials."""
    groups = _largest_first(trials, lambda trial: ("judge", trial.group_title) if trial.group_title else trial.title)
    return [_bucket(run, same) for same in groups]


def _test_result(run: StoredRun, trials: list[StoredTrial], datasets: Mapping[int | None, str]) -> TestResult:
    first = trials[0]
    tally = Tally.of(first.planned, first.needed, [trial.status for trial in trials])
    spared = sum(trial.spared for trial in trials)
    due = replace(tally, planned=tally.planned - spared, skipped=tally.skipped - spared) if spared else tally
    # By check alone, so that the test's reason is the same before and after the judge's grouping.
    telling = next((same[0] for same in _largest_first(trials, _own_title) if same[0].status == tally.status), first)
    return TestResult(
        name=first.test_name,
        status=tally.status,
        cause=telling.cause,
        reason=telling.reason,
        passed=tally.passed,
        judged=tally.judged,
        planned=tally.planned,
        spared=spared,
        pass_rate=due.passed / due.planned,
        interval=pass_rate_interval(due) if tally.judged else None,
        badge=badge(due.passed, due.planned) if tally.judged and tally.ended == tally.planned else None,
        seconds=round(sum(trial.seconds or 0 for trial in trials), 6),
        buckets=buckets_of(run, trials),
        dataset=datasets.get(first.dataset),
    )


async def test_results(sql: Sql, run: StoredRun, trials: list[StoredTrial]) -> list[tuple[int, TestResult]]:
    """With each test's position in the run. A test's trials must be next to each other."""
    positions = {trial.dataset for trial in trials if trial.dataset is not None}
    names: dict[int | None, str] = {each.position: each.name for each in await run_datasets.at(sql, run.id, positions)}
    by_test = groupby(trials, lambda trial: trial_ids.position_of(trial.id))
    return [(position, _test_result(run, list(own), names)) for position, own in by_test]


async def page_of_tests(sql: Sql, run: StoredRun, paging: Paging) -> Page[TestResult]:
    start = min(paging.after + 1, limits.TESTS)
    end = min(start + paging.fetch, limits.TESTS)
    trials = await runs.list_trials(sql, trial_ids.first_of(run.id, start), trial_ids.first_of(run.id, end) - 1)
    return paging.page(await test_results(sql, run, trials))


@needs("data:read")
async def list_tests(caller: Caller, run_id: str, paging: Paging) -> Page[TestResult]:
    return await page_of_tests(caller.services.db, await find_run(caller, caller.services.db, run_id), paging)


def _summary(run: StoredRun, trial: StoredTrial) -> TrialSummary:
    return TrialSummary(
        trial_ids.public_id(run.public_id, trial.id),
        run.public_id,
        trial.test_name,
        trial_ids.repeat_of(trial.id),
        trial.status,
        trial.cause,
        trial.reason,
        trial.usage,
        trial.seconds,
        "live" if trial_ids.is_live(trial.id) else "own",
    )


@needs("data:read")
async def list_trials(
    caller: Caller,
    run_id: str,
    paging: Paging,
    test: str | None = None,
    status: Status | None = None,
    side: Side = "own",
) -> Page[TrialSummary]:
    run = await find_run(caller, caller.services.db, run_id)
    first, last = (trial_ids.span_of if side == "own" else trial_ids.live_span_of)(run.id)
    start = first + paging.after + 1
    trials = await runs.list_trials(caller.services.db, start, last, limit=paging.fetch, test=test, status=status)
    return paging.page([(trial.id - first, _summary(run, trial)) for trial in trials])


@needs("data:read")
async def get_trial(caller: Caller, trial_id: str) -> TrialDetail:
    return await find_trial(caller, trial_id)


async def find_trial(caller: Caller, trial_id: str) -> TrialDetail:
    db = caller.services.db
    run_id, offset = trial_ids.parts_of(trial_id) or ("", 0)
    run = await runs.find_run(db, caller.company, run_id)
    if run is None or (found := await runs.find_trial(db, trial_ids.first_of(run.id) + offset)) is None:
        raise NotFound(f"There is no trial `{trial_id}`.")
    trial, stored = found
    record: JsonObject = {"turns": [], "trace": None, "unused_mocks": [], "offered_mock": None}
    record |= {"output": None, "evaluations": []}
    record |= loads(stored) if stored else {}
    record["rating"] = (await ratings.between(db, trial.id, trial.id)).get(trial.id)
    record["not_sealed"] = _not_sealed(run)
    checks = [{"turn": turn["number"]} | check for turn in record["turns"] for check in turn["checks"]]
    return TrialDetail(**vars(_summary(run, trial)), record_kept=stored is not None, checks=checks, **record)
