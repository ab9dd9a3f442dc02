"""Divides a worker's free slots fairly among the runs that want them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from greenroom.store.runs.queue import OpenRun

GUARANTEED_SLOTS = 4
"""A company gets this many slots even on a full worker, where another holds more."""
_HELD_PER_FREE = 7


def shares(runs: Sequence[OpenRun], held: Mapping[int, int], slots: int) -> Counter[OpenRun]:
    """Decide how many trials to lease from each run, given how many slots each run holds, by its id.

    Each slot goes to the company that holds the fewest, and within it to the run that holds the fewest. A company
    stops at seven times what is left free, which keeps room for newcomers: alone, it gets seven eighths. Only the
    guaranteed slots go past `slots`, and the worker then gives back trials of the company that holds the most.
    """
    of_run, of_company = Counter(held), Counter[int]()
    waiting: dict[int, list[OpenRun]] = {}
    for run in runs:
        of_company[run.company] += of_run[run.id]
        if run.admitted and run.wanted > 0:
            waiting.setdefault(run.company, []).append(run)
    given: Counter[OpenRun] = Counter()
    free = slots - of_company.total()
    while waiting:
        company = min(waiting, key=of_company.__getitem__)
        holds = of_company[company]
        if free <= 0:
            largest = max(of_company, key=of_company.__getitem__)
            if holds >= GUARANTEED_SLOTS or of_company[largest] < holds + 2:
                break
            of_company[largest] -= 1
        elif holds >= _HELD_PER_FREE * free:
            break
        run = min(waiting[company], key=lambda each: of_run[each.id])
        given[run] += 1
        of_run[run.id] += 1
        of_company[company] += 1
        free -= 1
        if given[run] == run.wanted:
            waiting[company].remove(run)
            if not waiting[company]:
                del waiting[company]
    return given
