"""Statistics over repeated trials: intervals on pass rates, badges, and the chance that k trials all pass."""

from collections.abc import Mapping
from math import comb, sqrt
from typing import Literal

from greenroom.verdicts.status import Tally

Badge = Literal["green", "amber", "red"]

_Z95 = 1.959963984540054


def wilson_interval(passed: int, trials: int) -> tuple[float, float]:
    """Return Wilson's 95% interval on a pass rate."""
    rate, spread = passed / trials, _Z95**2 / trials
    centre = (rate + spread / 2) / (1 + spread)
    half = sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return (centre - half if passed else 0.0), (centre + half if passed < trials else 1.0)


def pass_rate_interval(tally: Tally) -> tuple[float, float]:
    """Return Wilson's interval, with unjudged trials as failures at its lower end and as passes at its upper end."""
    lower, _ = wilson_interval(tally.passed, tally.planned)
    _, upper = wilson_interval(tally.planned - tally.failed, tally.planned)
    return lower, upper


def badge(passed: int, trials: int) -> Badge:
    return "green" if passed == trials else "amber" if 5 * passed >= 4 * trials else "red"


def pass_all_k(tallies: Mapping[Tally, int]) -> dict[str, float]:
    """For each k, the chance that k trials of a test all pass, averaged over the tests with k judged trials."""
    means = {}
    for k in range(1, max((tally.judged for tally in tallies), default=0) + 1):
        able = [(tally, tests) for tally, tests in tallies.items() if tally.judged >= k]
        total = sum(tests * comb(tally.passed, k) / comb(tally.judged, k) for tally, tests in able)
        means[str(k)] = total / sum(tests for _, tests in able)
    return means
