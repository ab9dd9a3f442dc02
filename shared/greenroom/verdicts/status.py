"""Works out a test's verdict from its trials, and a run's verdict from its tests."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Literal, get_args

Verdict = Literal["passed", "failed", "could_not_run", "out_of_budget", "cancelled", "skipped"]
Status = Literal["queued", "running", "passed", "failed", "could_not_run", "out_of_budget", "cancelled", "skipped"]

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
TALLIED: tuple[Status, ...] = (*VERDICTS, "running")
"""The statuses that a Tally counts, in the order of its fields."""
_UNJUDGED: tuple[Verdict, ...] = ("cancelled", "out_of_budget", "could_not_run", "skipped")


@lru_cache(maxsize=256)
def passes_needed(planned: int, min_pass_rate: float) -> int:
    """The fewest passes that reach the rate. It is read as the decimal that was written, so 7 of 10 reaches 0.7."""
    return max(1, ceil(Fraction(str(min_pass_rate)) * planned))


@dataclass(frozen=True, slots=True)
class Tally:
    """How many of one test's trials have each status, and how many must pass."""

    planned: int
    needed: int
    passed: int = 0
    failed: int = 0
    could_not_run: int = 0
    out_of_budget: int = 0
    cancelled: int = 0
    skipped: int = 0
    running: int = 0
    spared: int = 0
    """How many of the skipped trials were not needed, since the verdict was already settled."""

    @classmethod
    def of(cls, planned: int, needed: int, statuses: Sequence[Status]) -> "Tally":
        return cls(planned, needed, *map(statuses.count, TALLIED))

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    @property
    def ended(self) -> int:
        return self.judged + self.could_not_run + self.out_of_budget + self.cancelled + self.skipped

    @property
    def status(self) -> Status:
        """The test's status.

        `passed` and `failed` are final as soon as they are reached, even with trials still to play.
        """
        if self.passed >= self.needed:
            return "passed"
        if self.planned - self.failed < self.needed:
            return "failed"
        if self.ended < self.planned:
            return "running" if self.ended or self.running else "queued"
        return next(verdict for verdict in _UNJUDGED if getattr(self, verdict))


def count_statuses(tallies: Mapping[Tally, int]) -> Counter[Status]:
    """How many tests have each status, given how many have each tally."""
    counts: Counter[Status] = Counter()
    for tally, tests in tallies.items():
        counts[tally.status] += tests
    return counts


def run_verdict(tests: Iterable[Status], *, cancelled: bool) -> Verdict:
    """A run passes only if it has tests and every one of them passed."""
    statuses = set(tests)
    if cancelled:
        return "cancelled"
    if "failed" in statuses:
        return "failed"
    if "out_of_budget" in statuses:
        return "out_of_budget"
    return "passed" if statuses == {"passed"} else "could_not_run"
