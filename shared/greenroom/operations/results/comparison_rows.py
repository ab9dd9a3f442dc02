"""The sums behind a comparison of runs: a row for each test, and the totals over all rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from greenroom.core.jsons import loads
from greenroom.core.usage import Usage, total
from greenroom.document.gate import DEFAULT_MAX_DROP, against_live_in
from greenroom.document.snapshots.fingerprints import Fingerprint, ask_alike, differ
from greenroom.store.runs.runs import StoredRun, StoredTrial
from greenroom.verdicts.changes import CHANGES, Change, Score, change_in
from greenroom.verdicts.regression import Estimate, Pair, Side, compare, in_words
from greenroom.verdicts.status import Status, Tally


@dataclass(frozen=True, slots=True)
class Difference:
    change: Change
    evaluations: dict[str, Change]
    test_differs: bool
    """The test is missing from one of the two runs, or is written differently."""


@dataclass(frozen=True, slots=True)
class Totals:
    evaluations: dict[str, Score]
    mean_seconds: float | None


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


@dataclass(frozen=True, slots=True, eq=False)
class _Standing:
    """How a test did. Most tests of a run do alike, so they share one, and each pair is compared once."""

    status: Status
    passed: int
    judged: int
    evaluations: dict[str, Score]
    side: Side


class Result(NamedTuple):
    standing: _Standing
    usage: Usage
    seconds: float | None
    first_trial: int


class Row(NamedTuple):
    """Every test has one. Only those on the page become a `ComparedTest`."""

    test: str
    dataset: str | None
    results: list[Result | None]
    changes: list[Difference]


Played = dict[str, Result]
Prints = Mapping[str, Fingerprint]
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


def played_in(trials: list[StoredTrial]) -> Played:
    played, standing = {}, cache(_standing)
    for name, own in groupby(trials, attrgetter("test_name")):
        first, *others = same = list(own)
        marks = [(trial.status, tuple(trial.evaluations.items()) if trial.evaluations else ()) for trial in same]
        seconds = [trial.seconds or 0 for trial in same if trial.status in _JUDGED]
        played[name] = Result(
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


def rows_of(played: Sequence[Played], prints: Sequence[Prints]) -> list[Row]:
    rows, differences = [], cache(_differences)
    for name in dict.fromkeys(chain.from_iterable(played)):
        results = [each.get(name) for each in played]
        written = [each[name] if result else None for each, result in zip(prints, results, strict=True)]
        standings = tuple([result.standing if result else None for result in results])
        changes = differences(standings, tuple([differ(written[0], each) for each in written[1:]]))
        rows.append(Row(name, next(filter(None, written)).dataset, results, changes))
    return rows


def totals_of(played: Played) -> Totals:
    seconds = [each.seconds for each in played.values() if each.seconds is not None]
    scores = (
        (name, tests * score.passed, tests * score.judged)
        for standing, tests in Counter(each.standing for each in played.values()).items()
        for name, score in standing.evaluations.items()
    )
    return Totals(_added(scores), round(fmean(seconds), 6) if seconds else None)


def paired_over(rows: Sequence[Row], place: int, prints: Sequence[Prints], suite_part: bytes) -> Paired:
    pairs = [
        Pair(row.test, first.standing.side, later.standing.side, row.dataset)
        for row in rows
        if (first := row.results[0]) and (later := row.results[place])
        if not row.changes[place - 1].test_differs or ask_alike(prints[0][row.test], prints[place][row.test])
    ]
    # A suite can be megabytes, so it is parsed only if it may have the setting.
    wanted = against_live_in(loads(suite_part)) if b'"against_live"' in suite_part else None
    max_drop = wanted.max_drop if wanted else DEFAULT_MAX_DROP
    found = compare(pairs, max_drop)
    return Paired(**vars(found), max_drop=max_drop, shared_tests=len(pairs), summary=in_words(found, max_drop))


def summary_of(run: StoredRun, differences: Sequence[Difference], paired: Paired) -> Summary:
    by_evaluation: dict[str, dict[Change, int]] = defaultdict(lambda: dict.fromkeys(CHANGES, 0))
    for each in differences:
        for name, change in each.evaluations.items():
            by_evaluation[name][change] += 1
    tests = dict.fromkeys(CHANGES, 0) | Counter(each.change for each in differences)
    return Summary(run.public_id, tests, dict(by_evaluation), sum(each.test_differs for each in differences), paired)
