"""Setting finished runs side by side. The first is the baseline, and each later one is compared with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from statistics import fmean

from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, NotFound, did_you_mean
from greenroom.core.usage import NOTHING_SPENT, Usage
from greenroom.document.fingerprints import Fingerprint, fingerprints
from greenroom.operations.access import Caller, needs
from greenroom.operations.paging import Paging
from greenroom.operations.reports import finished_run, trials_of
from greenroom.operations.results import Run, shown_run
from greenroom.operations.services import aside
from greenroom.store import agents, trial_ids
from greenroom.store.runs import StoredRun, StoredTrial
from greenroom.verdicts.changes import CHANGES, Change, Score, change_in
from greenroom.verdicts.status import VERDICTS, Status, Tally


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


@dataclass(frozen=True, slots=True)
class Summary:
    run_id: str
    tests: dict[Change, int]
    evaluations: dict[str, dict[Change, int]]
    differing_tests: int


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

    def admit(self, row: ComparedTest) -> bool:
        if self.test not in (None, row.test) or self.dataset not in (None, row.dataset):
            return False
        name = self.evaluation
        changes = (each.change if name is None else each.evaluations.get(name) for each in row.changes)
        return any(change and self.change in (None, change) for change in changes)


_Played = dict[str, tuple[Outcome, Fingerprint]]
_NOT_JUDGED = Score(0, 0)


def _added(scores: Iterable[tuple[str, int, int]]) -> dict[str, Score]:
    sums: dict[str, Score] = {}
    for name, passed, judged in scores:
        before = sums.get(name, _NOT_JUDGED)
        sums[name] = Score(before.passed + passed, before.judged + judged)
    return sums


def _outcome(run: StoredRun, trials: Sequence[StoredTrial]) -> Outcome:
    statuses: list[str] = [trial.status for trial in trials]
    tally = Tally(trials[0].planned, trials[0].needed, *map(statuses.count, VERDICTS))
    judged = [trial for trial in trials if trial.status in ("passed", "failed")]
    return Outcome(
        tally.status,
        tally.passed,
        tally.judged,
        _added((name, passed, 1) for trial in judged for name, passed in (trial.evaluations or {}).items()),
        sum((trial.usage for trial in trials), NOTHING_SPENT),
        round(fmean([trial.seconds or 0 for trial in judged]), 6) if judged else None,
        trial_ids.public_id(run.public_id, trials[0].id),
    )


def _played(run: StoredRun, trials: list[StoredTrial], prints: Mapping[str, Fingerprint]) -> _Played:
    by_test = groupby(trials, lambda trial: trial.test_name)
    return {name: (_outcome(run, list(own)), prints[name]) for name, own in by_test}


def _score(outcome: Outcome | None, evaluation: str | None = None) -> Score | None:
    if outcome is None:
        return None
    if outcome.status not in ("passed", "failed"):
        return _NOT_JUDGED
    return outcome.evaluations.get(evaluation, _NOT_JUDGED) if evaluation else Score(outcome.passed, outcome.judged)


def _row(name: str, played: Sequence[_Played]) -> ComparedTest:
    results = [each[name][0] if name in each else None for each in played]
    prints = [each[name][1] if name in each else None for each in played]
    evaluations = dict.fromkeys(key for result in results if result for key in result.evaluations)
    changes = [
        Difference(
            change_in(_score(results[0]), _score(result)),
            {key: change_in(_score(results[0], key), _score(result, key)) for key in evaluations},
            fingerprint != prints[0],
        )
        for result, fingerprint in zip(results[1:], prints[1:], strict=True)
    ]
    return ComparedTest(name, next(filter(None, prints)).dataset, results, changes)


def _totals(played: _Played) -> Totals:
    outcomes = [outcome for outcome, _ in played.values()]
    seconds = [each.seconds for each in outcomes if each.seconds is not None]
    scores = ((name, score.passed, score.judged) for each in outcomes for name, score in each.evaluations.items())
    return Totals(_added(scores), round(fmean(seconds), 6) if seconds else None)


def _summary(run: StoredRun, differences: Sequence[Difference]) -> Summary:
    by_evaluation: dict[str, dict[Change, int]] = defaultdict(lambda: dict.fromkeys(CHANGES, 0))
    for each in differences:
        for name, change in each.evaluations.items():
            by_evaluation[name][change] += 1
    tests = dict.fromkeys(CHANGES, 0) | Counter(each.change for each in differences)
    return Summary(run.public_id, tests, dict(by_evaluation), sum(each.test_differs for each in differences))


_Compared = tuple[list[ComparedTest], list[Totals], list[Summary]]


async def _compared(caller: Caller, runs: Sequence[StoredRun]) -> tuple[_Compared, int]:
    played: list[_Played] = []
    prints: dict[int, dict[str, Fingerprint]] = {}
    for run in runs:
        if run.snapshot not in prints:
            part = await agents.suite_part(caller.services.db, run.snapshot)
            prints[run.snapshot] = await aside(len(part), partial(fingerprints, part))
        trials = [trial async for page in trials_of(caller, run) for trial in page]
        played.append(await aside(500 * len(trials), partial(_played, run, trials, prints[run.snapshot])))

    def compare() -> _Compared:
        rows = [_row(name, played) for name in dict.fromkeys(name for each in played for name in each)]
        summaries = [_summary(run, [row.changes[n] for row in rows]) for n, run in enumerate(runs[1:])]
        return rows, list(map(_totals, played)), summaries

    size = sum(700 + 200 * len(outcome.evaluations) for each in played for outcome, _ in each.values())
    return await aside(size, compare), size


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
        ComparedRun(**vars(shown_run(run)), evaluations=total.evaluations, mean_seconds=total.mean_seconds)
        for run, total in zip(runs, totals, strict=True)
    ]
    return Comparison(shown, summary, bool(warnings), warnings, page.items, page.next_cursor)
