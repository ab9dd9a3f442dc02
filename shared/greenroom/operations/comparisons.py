"""Setting finished runs side by side. The first is the baseline, and each later one is compared with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, groupby, islice
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, NotFound, did_you_mean
from greenroom.core.jsons import loads
from greenroom.core.threads import aside
from greenroom.core.usage import Usage, total
from greenroom.document.fingerprints import Fingerprint, ask_alike, differ, fingerprints
from greenroom.document.gate import DEFAULT_MAX_DROP, against_live_in
from greenroom.operations.access import Caller, needs
from greenroom.operations.paging import Paging
from greenroom.operations.results import Run, finished_run, shown_run, trials_of
from greenroom.store import agents, trial_ids
from greenroom.store.runs import StoredRun, StoredTrial
from greenroom.verdicts.changes import CHANGES, Change, Score, change_in
from greenroom.verdicts.regression import Estimate, Pair, Side, compare, in_words
from greenroom.verdicts.status import Status, Tally


@dataclass(frozen=True, slots=True)
class Outcome:
    """One test in one run."""

    status: Status
    passed: int
    judged: int
    evaluations: dict[str, Score]
    usage: Usage
    seconds: float | None
    """The mean of its judged trials."""
    trial_id: str
    """Its first trial."""


@dataclass(frozen=True, slots=True)
class Difference:
    change: Change
    evaluations: dict[str, Change]
    test_differs: bool
    """The test is missing from one of the two runs, or is written differently."""


@dataclass(frozen=True, slots=True)
class ComparedTest:
    test: str
    dataset: str | None
    results: list[Outcome | None]
    """One for each run. None where it did not hold the test."""
    changes: list[Difference]
    """One for each run after the first."""


@dataclass(frozen=True, slots=True)
class Totals:
    evaluations: dict[str, Score]
    mean_seconds: float | None


@dataclass(frozen=True)
class ComparedRun(Run):
    evaluations: dict[str, Score]
    mean_seconds: float | None
    """Over its tests."""


@dataclass(frozen=True)
class Paired(Estimate):
    """The regression gate's statistics, over the tests that both runs played alike."""

    max_drop: float
    """From the later run's document, or else the default."""
    shared_tests: int
    summary: str


@dataclass(frozen=True, slots=True)
class Summary:
    run_id: str
    tests: dict[Change, int]
    evaluations: dict[str, dict[Change, int]]
    differing_tests: int
    regression: Paired


@dataclass(frozen=True, slots=True)
class Comparison:
    runs: list[ComparedRun]
    summary: list[Summary]
    """One for each run after the first, over all tests whatever the filters."""
    tests_differ: bool
    warnings: list[str]
    items: list[ComparedTest]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class Filters:
    change: Change | None = None
    evaluation: str | None = None
    """With it, `change` is that evaluation's."""
    dataset: str | None = None
    test: str | None = None

    def admit(self, row: "_Row") -> bool:
        if self.test not in (None, row.test) or self.dataset not in (None, row.dataset):
            return False
        name = self.evaluation
        changes = (each.change if name is None else each.evaluations.get(name) for each in row.changes)
        return any(change and self.change in (None, change) for change in changes)


@dataclass(frozen=True, slots=True, eq=False)
class _Standing:
    """How a test did. Most tests of a run do alike, so they share one, and each pair is compared once."""

    status: Status
    passed: int
    judged: int
    evaluations: dict[str, Score]
    side: Side


class _Result(NamedTuple):
    standing: _Standing
    usage: Usage
    seconds: float | None
    first_trial: int


class _Row(NamedTuple):
    """Every test has one. Only those on the page become a `ComparedTest`."""

    test: str
    dataset: str | None
    results: list[_Result | None]
    changes: list[Difference]


_Played = dict[str, _Result]
_Prints = Mapping[str, Fingerprint]
_Mark = tuple[Status, tuple[tuple[str, bool], ...]]
"""A trial's status, and whether it passed each evaluation."""
_JUDGED = ("passed", "failed")
_NOT_JUDGED = Score(0, 0)


def _added(scores: Iterable[tuple[str, int, int]]) -> dict[str, Score]:
    sums: dict[str, Score] = {}
    for name, passed, judged in scores:
        before = sums.get(name, _NOT_JUDGED)
        sums[name] = Score(before.passed + passed, before.judged + judged)
    return sums


def _standing(planned: int, needed: int, *marks: _Mark) -> _Standing:
    tally = Tally.of(planned, needed, [status for status, _ in marks])
    scores = ((name, passed, 1) for status, evaluations in marks if status in _JUDGED for name, passed in evaluations)
    return _Standing(
        tally.status, tally.passed, tally.judged, _added(scores), Side(tally.passed, tally.failed, planned)
    )


def _played(trials: list[StoredTrial]) -> _Played:
    played, standing = {}, cache(_standing)
    for name, own in groupby(trials, attrgetter("test_name")):
        first, *others = same = list(own)
        marks = [(trial.status, tuple(trial.evaluations.items()) if trial.evaluations else ()) for trial in same]
        seconds = [trial.seconds or 0 for trial in same if trial.status in _JUDGED]
        played[name] = _Result(
            standing(first.planned, first.needed, *marks),
            total(trial.usage for trial in same) if others else first.usage,
            fmean(seconds) if seconds else None,
            first.id,
        )
    return played


def _score(standing: _Standing | None, evaluation: str | None = None) -> Score | None:
    if standing is None:
        return None
    if standing.status not in _JUDGED:
        return _NOT_JUDGED
    if evaluation:
        return standing.evaluations.get(evaluation, _NOT_JUDGED)
    return Score(standing.passed, standing.judged)


def _differences(standings: tuple[_Standing | None, ...], rewritten: tuple[bool, ...]) -> list[Difference]:
    baseline, *later = standings
    evaluations = dict.fromkeys(key for each in standings if each for key in each.evaluations)
    return [
        Difference(
            change_in(_score(baseline), _score(each)),
            {key: change_in(_score(baseline, key), _score(each, key)) for key in evaluations},
            test_differs,
        )
        for each, test_differs in zip(later, rewritten, strict=True)
    ]


def _rows(played: Sequence[_Played], prints: Sequence[_Prints]) -> list[_Row]:
    rows, differences = [], cache(_differences)
    for name in dict.fromkeys(chain.from_iterable(played)):
        results = [each.get(name) for each in played]
        written = [each[name] if result else None for each, result in zip(prints, results, strict=True)]
        standings = tuple([result.standing if result else None for result in results])
        changes = differences(standings, tuple([differ(written[0], each) for each in written[1:]]))
        rows.append(_Row(name, next(filter(None, written)).dataset, results, changes))
    return rows


def _outcome(run: StoredRun, result: _Result) -> Outcome:
    did, seconds = result.standing, result.seconds and round(result.seconds, 6)
    trial_id = trial_ids.public_id(run.public_id, result.first_trial)
    return Outcome(did.status, did.passed, did.judged, did.evaluations, result.usage, seconds, trial_id)


def _shown_row(row: _Row, runs: Sequence[StoredRun]) -> ComparedTest:
    results = [_outcome(run, result) if result else None for run, result in zip(runs, row.results, strict=True)]
    return ComparedTest(row.test, row.dataset, results, row.changes)


def _totals(played: _Played) -> Totals:
    seconds = [each.seconds for each in played.values() if each.seconds is not None]
    scores = (
        (name, tests * score.passed, tests * score.judged)
        for standing, tests in Counter(each.standing for each in played.values()).items()
        for name, score in standing.evaluations.items()
    )
    return Totals(_added(scores), round(fmean(seconds), 6) if seconds else None)


def _paired(rows: Sequence[_Row], place: int, prints: Sequence[_Prints], suite_part: bytes) -> Paired:
    pairs = [
        Pair(row.test, first.standing.side, later.standing.side, row.dataset)
        for row in rows
        if (first := row.results[0]) and (later := row.results[place])
        if not row.changes[place - 1].test_differs or ask_alike(prints[0][row.test], prints[place][row.test])
    ]
    wanted = against_live_in(loads(suite_part)) if b'"against_live"' in suite_part else None
    max_drop = wanted.max_drop if wanted else DEFAULT_MAX_DROP
    found = compare(pairs, max_drop)
    return Paired(**vars(found), max_drop=max_drop, shared_tests=len(pairs), summary=in_words(found, max_drop))


def _summary(run: StoredRun, differences: Sequence[Difference], paired: Paired) -> Summary:
    by_evaluation: dict[str, dict[Change, int]] = defaultdict(lambda: dict.fromkeys(CHANGES, 0))
    for each in differences:
        for name, change in each.evaluations.items():
            by_evaluation[name][change] += 1
    tests = dict.fromkeys(CHANGES, 0) | Counter(each.change for each in differences)
    return Summary(run.public_id, tests, dict(by_evaluation), sum(each.test_differs for each in differences), paired)


_Compared = tuple[list[_Row], list[Totals], list[Summary]]


async def _prints_of(parts: Sequence[bytes]) -> list[_Prints]:
    """Runs of different prompts mostly share one suite, which is then read once."""
    by_suite: dict[bytes, _Prints] = {}
    prints = []
    for part in parts:
        if part not in by_suite:
            by_suite[part] = await aside(len(part), partial(fingerprints, part))
        prints.append(by_suite[part])
    return prints


async def _compared(caller: Caller, runs: Sequence[StoredRun]) -> tuple[_Compared, int]:
    parts = [await agents.suite_part(caller.services.db, run.snapshot) for run in runs]
    prints = await _prints_of(parts)
    played: list[_Played] = []
    for run in runs:
        trials = [trial async for page in trials_of(caller, run) for trial in page]
        played.append(await aside(500 * len(trials), partial(_played, trials)))

    def summed() -> _Compared:
        rows = _rows(played, prints)
        summaries = [
            _summary(run, [row.changes[n] for row in rows], _paired(rows, n + 1, prints, parts[n + 1]))
            for n, run in enumerate(runs[1:])
        ]
        return rows, list(map(_totals, played)), summaries

    size = sum(700 + 200 * len(result.standing.evaluations) for each in played for result in each.values())
    return await aside(size + sum(map(len, parts)), summed), size


@needs("data:read")
async def compare_runs(caller: Caller, run_ids: Sequence[str], filters: Filters, paging: Paging) -> Comparison:
    if not 2 <= len(run_ids) <= limits.COMPARED_RUNS:
        message = f"Name from 2 to {limits.COMPARED_RUNS} runs, with commas between them and the baseline first."
        raise BadInput("invalid_request", [Fault("/runs", message)])
    runs = [await finished_run(caller, run_id) for run_id in run_ids]
    # Only a retry changes a finished run's trials, and that moves the time at which it finished.
    key = ("comparison", *((run.id, run.finished_at) for run in runs))
    rows, totals, summary = await caller.services.paged.get(key, partial(_compared, caller, runs))
    if (name := filters.evaluation) is not None and name not in (known := summary[0].evaluations):
        raise NotFound(f"These runs judged no evaluation `{name}`.{did_you_mean(name, known)}")
    admitted = ((n, rows[n]) for n in range(paging.after + 1, len(rows)) if filters.admit(rows[n]))
    page = paging.page(await aside(20 * len(rows), lambda: list(islice(admitted, paging.fetch))))
    warnings = [
        f"The tests differ between {run_ids[0]} and {each.run_id} ({each.differing_tests:,} added, dropped or "
        "edited), so a change may not be the agent's doing."
        for each in summary
        if each.differing_tests
    ]
    shown = [
        ComparedRun(**vars(shown_run(run)), evaluations=sums.evaluations, mean_seconds=sums.mean_seconds)
        for run, sums in zip(runs, totals, strict=True)
    ]
    items = [_shown_row(row, runs) for row in page.items]
    stopped = [f"{run.public_id} stopped early, so its rates rest on fewer trials." for run in runs if run.saved_trials]
    return Comparison(shown, summary, bool(warnings), [*warnings, *stopped], items, page.next_cursor)
