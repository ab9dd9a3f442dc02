"""Dividing a worker's free slots among the runs that want them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from greenroom.store.queue import OpenRun


def shares(runs: Sequence[OpenRun], held: Mapping[int, int], slots: int) -> Counter[OpenRun]:
    """How many trials to lease from each run, given how many slots each company holds.

    Each slot goes to the company that holds the fewest, and within it to its runs in turn. No company gets the
    last eighth of the slots, so a newcomer starts at once however slow the running trials are.
    """
    holding = Counter(held)
    waiting: dict[int, list[OpenRun]] = {}
    for run in runs:
        if run.admitted and run.wanted > 0:
            waiting.setdefault(run.company, []).append(run)
    given: Counter[OpenRun] = Counter()
    most = slots - max(1, slots // 8)
    for _ in range(slots - holding.total()):
        company = min(waiting, key=holding.__getitem__, default=None)
        if company is None or holding[company] >= most:
            break
        run = waiting[company].pop(0)
        given[run] += 1
        holding[company] += 1
        if given[run] < run.wanted:
            waiting[company].append(run)
        elif not waiting[company]:
            del waiting[company]
    return given
