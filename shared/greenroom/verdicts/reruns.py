"""These rules say what a test that has failed must show, so that rerunning it until it is lucky does not pass it."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from greenroom.verdicts.status import passes_needed

FEWEST_REPEATS = 5
"""A test that passes half of its trials passes five in a row one time in 32."""
MOST_REPEATS = 20
"""More would mostly fail good tests: one that passes 99% of its trials passes twenty in a row four times in five."""


@dataclass(frozen=True, slots=True)
class History:
    """What one agent has shown on one test or case, from a failure until the pass that clears it."""

    failed_runs: int = 0
    passed_runs: int = 0
    """The runs in which a case passed and its dataset did not."""
    passed_trials: int = 0
    failed_trials: int = 0
    last_failed_run: str | None = None
    last_failed_order: int = 0


class Requirement(NamedTuple):
    planned: int
    needed: int


def _shortfall(rate: float, passed: int, failed: int) -> Fraction:
    """Return how many more passes these results would have needed to reach the rate. It is never below 0."""
    return max(Fraction(str(rate)) * (passed + failed) - passed, Fraction(0))


def require_of_test(history: History, *, planned: int, repeat: int, min_pass_rate: float) -> Requirement:
    """Return how often a test that has failed is played, and how many of those trials must pass.

    `repeat` is the test's own, and `planned` is what the run would otherwise play.
    """
    most = max(MOST_REPEATS, 2 * repeat)
    if min_pass_rate == 1:
        planned = max(planned, min(max(FEWEST_REPEATS, 2 * repeat) * 2 ** (history.failed_runs - 1), most))
        return Requirement(planned, needed=planned)
    rate, shortfall = (
        Fraction(str(min_pass_rate)),
        _shortfall(min_pass_rate, history.passed_trials, history.failed_trials),
    )
    enough_to_make_up = ceil(shortfall / (1 - rate))
    planned = max(planned, FEWEST_REPEATS, min(enough_to_make_up, most))
    # Passing every one of the most repeats is enough, as it is for a test that allows no failure.
    return Requirement(planned, needed=min(ceil(shortfall + rate * planned), planned))


def require_of_dataset(histories: Iterable[History], *, cases: int, min_case_rate: float) -> int:
    """Return how many cases must pass for the dataset to reach its rate over this run and the earlier ones together."""
    passed = failed = 0
    for history in histories:
        passed += history.passed_runs
        failed += history.failed_runs
    pooled = ceil(_shortfall(min_case_rate, passed, failed) + Fraction(str(min_case_rate)) * cases)
    return min(max(pooled, passes_needed(cases, min_case_rate)), cases)


def explain_repeats(earlier_failures: int, *, planned: int, needed: int) -> str:
    """Say why a test is played as often as it is."""
    runs = "an earlier run" if earlier_failures == 1 else f"{earlier_failures} earlier runs"
    if planned == 1:
        return f"It failed in {runs} of this same agent, which counts against its dataset's `min_case_rate`."
    passes = "every time" if needed == planned else f"{needed} times"
    return f"It failed in {runs} of this same agent. Here it is played {planned} times and must pass {passes}."
