"""Seeded simulations of the regression gate: how often a real drop gets through, and an unchanged agent passes."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, product
from math import comb
from random import Random

from greenroom.core import limits
from greenroom.verdicts.regression import Counts, Estimate, Pair, Side, compare_with_earlier, counts_of

MOST_THROUGH = 0.05
LEAST_PASSED = 0.90
JUST_ABOVE = 0.001
RERUNS = 20

PROFILES: dict[str, Callable[[Random], float]] = {
    "perfect": lambda _: 1.0,
    "steady": lambda _: 0.98,
    "mixed": lambda rng: rng.choice((1.0, 1.0, 0.95, 0.9, 0.6)),
    "coin": lambda _: 0.5,
}
"""How a live release's pass rate on each test is drawn."""


@cache
def _cumulative(repeat: int, rate: float) -> list[float]:
    return list(accumulate(comb(repeat, k) * rate**k * (1 - rate) ** (repeat - k) for k in range(repeat)))


def _side(rng: Random, rate: float, repeat: int) -> Side:
    passed = bisect_left(_cumulative(repeat, rate), rng.random())
    return Side(passed, repeat - passed, repeat)


def play(
    rng: Random,
    before: Sequence[float],
    after: Sequence[float],
    repeat: int,
    max_drop: float,
    earlier: list[dict[str, Counts]] | None = None,
) -> Estimate:
    """Play one comparison, and add its counts to those of the `earlier` ones."""
    earlier = [] if earlier is None else earlier
    rates = enumerate(zip(before, after, strict=True))
    pairs = [Pair(str(n), _side(rng, was, repeat), _side(rng, now, repeat)) for n, (was, now) in rates]
    estimate = compare_with_earlier(pairs, earlier, max_drop)
    earlier.append({pair.test: counts_of(pair) for pair in pairs})
    return estimate


def _dropped(rates: Sequence[float], drop: float) -> Iterator[list[float]]:
    """The same mean drop, spread over every test and then borne by as few as can bear it."""
    yield [rate - drop for rate in rates]
    left, few = drop * len(rates), []
    for rate in rates:
        few.append(max(rate - left, 0.0))
        left -= rate - few[-1]
    yield few


def _live(tests: int, profile: str, *seed: object) -> tuple[Random, list[float]]:
    rng = Random(repr((tests, profile, seed)))
    return rng, [PROFILES[profile](rng) for _ in range(tests)]


def let_through(tests: int, profile: str, repeat: int, max_drop: float, runs: int, reruns: int = 0) -> float:
    """Return how often a drop just above `max_drop` is ever found `no_worse`, for the worse of its two shapes."""
    rng, live = _live(tests, profile, repeat, max_drop)

    def gets_through(after: Sequence[float]) -> bool:
        earlier: list[dict[str, Counts]] = []
        return any(play(rng, live, after, repeat, max_drop, earlier).result == "no_worse" for _ in range(1 + reruns))

    return max(sum(gets_through(after) for _ in range(runs)) / runs for after in _dropped(live, max_drop + JUST_ABOVE))


def passed_as_advised(tests: int, profile: str, repeat: int, max_drop: float, runs: int) -> float | None:
    """Of an unchanged agent's inconclusive runs, the share that pass when played once more at the advised repeats.

    None where under a quarter of the runs were advised repeats within the limit.
    """
    rng, live = _live(tests, profile, repeat, max_drop)
    again = []
    for _ in range(runs):
        earlier: list[dict[str, Counts]] = []
        advised = play(rng, live, live, repeat, max_drop, earlier).repeats_to_settle
        if advised and advised <= limits.COMPARED_REPEATS:
            again.append(play(rng, live, live, advised, max_drop, earlier).result)
    return again.count("no_worse") / len(again) if 4 * len(again) >= runs else None


def main(runs: int = 1000) -> int:
    print("| Tests | `max_drop` | Drops let through, at most | With 20 reruns | Unchanged agents passed, at least |")
    print("|---|---|---|---|---|")
    held = True
    for tests, max_drop in product((1, 2, 5, 20, 50), (0.05, 0.2)):
        cells = [(tests, profile, repeat, max_drop, runs) for profile in PROFILES for repeat in (1, 5, 40, 200)]
        through = max(let_through(*cell) for cell in cells)
        rerun = max(let_through(tests, each, 40, max_drop, runs, RERUNS) for each in ("mixed", "coin"))
        passed = min((share for cell in cells if (share := passed_as_advised(*cell)) is not None), default=None)
        held &= max(through, rerun) <= MOST_THROUGH and (passed is None or passed >= LEAST_PASSED)
        shown = "Over 200 repeats advised" if passed is None else f"{passed:.1%}"
        print(f"| {tests} | {max_drop} | {through:.1%} | {rerun:.1%} | {shown} |", flush=True)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
