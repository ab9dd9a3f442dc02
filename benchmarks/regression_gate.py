"""Seeded simulations of the regression gate: how often a real drop gets through, and an unchanged agent passes."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, product
from math import comb
from random import Random

from greenroom.core import limits
from greenroom.verdicts.regression import Estimate, Pair, Side, compare

MOST_THROUGH = 0.05
LEAST_PASSED = 0.90
JUST_ABOVE = 0.001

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


def play(rng: Random, before: Sequence[float], after: Sequence[float], repeat: int, max_drop: float) -> Estimate:
    rates = zip(before, after, strict=True)
    return compare([Pair("", _side(rng, was, repeat), _side(rng, now, repeat)) for was, now in rates], max_drop)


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


def let_through(tests: int, profile: str, repeat: int, max_drop: float, runs: int) -> float:
    """The share of runs in which a drop just above `max_drop` is found `no_worse`, for the worse of its two shapes."""
    rng, live = _live(tests, profile, repeat, max_drop)
    return max(
        sum(play(rng, live, after, repeat, max_drop).result == "no_worse" for _ in range(runs)) / runs
        for after in _dropped(live, max_drop + JUST_ABOVE)
    )


def passed_as_advised(tests: int, profile: str, repeat: int, max_drop: float, runs: int) -> float | None:
    """Of an unchanged agent's inconclusive runs, the share that pass when played once more at the advised repeats.

    None where under a quarter of the runs were advised repeats within the limit.
    """
    rng, live = _live(tests, profile, repeat, max_drop)
    advised = (play(rng, live, live, repeat, max_drop).repeats_to_settle for _ in range(runs))
    again = [play(rng, live, live, n, max_drop).result for n in advised if n and n <= limits.COMPARED_REPEATS]
    return again.count("no_worse") / len(again) if 4 * len(again) >= runs else None


def main(runs: int = 1000) -> int:
    print("| Tests | `max_drop` | Drops let through, at most | Unchanged agents passed, at least |\n|---|---|---|---|")
    held = True
    for tests, max_drop in product((1, 2, 5, 20, 50), (0.05, 0.2)):
        cells = [(tests, profile, repeat, max_drop, runs) for profile in PROFILES for repeat in (1, 5, 40, 200)]
        through = max(let_through(*cell) for cell in cells)
        passed = min((share for cell in cells if (share := passed_as_advised(*cell)) is not None), default=None)
        held &= through <= MOST_THROUGH and (passed is None or passed >= LEAST_PASSED)
        shown = "Over 200 repeats advised" if passed is None else f"{passed:.1%}"
        print(f"| {tests} | {max_drop} | {through:.1%} | {shown} |", flush=True)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
