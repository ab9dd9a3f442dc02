"""The arithmetic of `stop_early`, which plays a test only until its verdict is settled."""

from collections import defaultdict
from collections.abc import Mapping
from math import comb

from greenroom.verdicts.status import Tally


def trials_surely_needed(tally: Tally) -> int:
    """Return how many more trials must be judged before the verdict can be settled, however they turn out.

    That many may play at once with none wasted. It is 0 once the verdict is settled.
    """
    return max(0, min(tally.needed - tally.passed, tally.planned - tally.needed + 1 - tally.failed))


def _first_all_pass(tally: Tally, k: int) -> float:
    """Return the share of the possible orders of the judged trials that begin with k passes."""
    if k > tally.passed:
        return 0.0
    if k == tally.judged:
        return 1.0
    # The trial that settled the verdict came last.
    passed, judged = tally.passed - (tally.status == "passed"), tally.judged - (not trials_surely_needed(tally))
    return comb(passed, k) / comb(judged, k)


def pass_all_k_when_stopped(tallies: Mapping[Tally, int]) -> dict[str, float]:
    """Return `pass_all_k` corrected for early stopping, so that it stays unbiased.

    A test counts up to the passes that it needs, whatever its outcome: no longer streak could have been seen.
    """
    totals, counts = defaultdict[int, float](float), defaultdict[int, int](int)
    for tally, tests in tallies.items():
        for k in range(1, (min(tally.judged, tally.needed) if trials_surely_needed(tally) else tally.needed) + 1):
            totals[k] += tests * _first_all_pass(tally, k)
            counts[k] += tests
    return {str(k): totals[k] / counts[k] for k in sorted(counts)}
