"""Setting finished runs side by side. The first is the baseline, and each later one is compared with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault, NotFound, did_you_mean
from greenroom.core.usage import Usage
from greenroom.document.snapshots.fingerprints import fingerprints
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Paging
from greenroom.operations.results.comparison_rows import (
    Difference,
    Played,
    Prints,
    Result,
    Row,
    Summary,
    Totals,
    paired_over,
    played_in,
    rows_of,
    summary_of,
    totals_of,
)
from greenroom.operations.results.run_results import Run, finished_run, shown_run
from greenroom.operations.results.trial_results import trials_of
from greenroom.store.agents import agents
from greenroom.store.base import trial_ids
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.changes import Change, Score
from greenroom.verdicts.status import Status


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
class ComparedTest:
    test: str
    dataset: str | None
    results: list[Outcome | None]
    """One for each run. None where it did not hold the test."""
    changes: list[Difference]
    """One for each run after the first."""


@dataclass(frozen=True)
class ComparedRun(Run):
    evaluations: dict[str, Score]
    mean_seconds: float | None
    """Over its tests."""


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

    def admit(self, row: Row) -> bool:
        if self.test not in (None, row.test) or self.dataset not in (None, row.dataset):
            return False
        name = self.evaluation
        changes = (each.change if name is None else each.evaluations.get(name) for each in row.changes)
        return any(change and self.change in (None, change) for change in changes)


def _outcome(run: StoredRun, result: Result) -> Outcome:
    audit, seconds = result.standing, result.seconds and round(result.seconds, 6)
    trial_id = trial_ids.public_id(run.public_id, result.first_trial)
    return Outcome(audit.status, audit.passed, audit.judged, audit.evaluations, result.usage, seconds, trial_id)


def _shown_row(row: Row, runs: Sequence[StoredRun]) -> ComparedTest:
    results = [_outcome(run, result) if result else None for run, result in zip(runs, row.results, strict=True)]
    return ComparedTest(row.test, row.dataset, results, row.changes)


_Compared = tuple[list[Row], list[Totals], list[Summary]]


async def _prints_of(parts: Sequence[bytes]) -> list[Prints]:
    """Runs of different prompts mostly share one suite, which is then read once."""
    by_suite: dict[bytes, Prints] = {}
    prints = []
    for part in parts:
        if part not in by_suite:
            by_suite[part] = await offload(len(part), partial(fingerprints, part))
        prints.append(by_suite[part])
    return prints


async def _compared(caller: Caller, runs: Sequence[StoredRun]) -> tuple[_Compared, int]:
    parts = [await agents.suite_part(caller.services.db, run.snapshot) for run in runs]
    prints = await _prints_of(parts)
    played: list[Played] = []
    for run in runs:
        trials = [trial async for page in trials_of(caller, run) for trial in page]
        played.append(await offload(500 * len(trials), partial(played_in, trials)))

    def summed() -> _Compared:
        rows = rows_of(played, prints)
        summaries = [
            summary_of(run, [row.changes[n] for row in rows], paired_over(rows, n + 1, prints, parts[n + 1]))
            for n, run in enumerate(runs[1:])
        ]
        return rows, list(map(totals_of, played)), summaries

    size = sum(700 + 200 * len(result.standing.evaluations) for each in played for result in each.values())
    return await offload(size + sum(map(len, parts)), summed), size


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
    page = paging.page(await offload(20 * len(rows), lambda: list(islice(admitted, paging.fetch))))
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
