"""Turns the verdicts of a dataset's cases into its one verdict, and counts a run's verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from greenroom.verdicts.status import TALLIED, VERDICTS, Status, Tally, count_statuses

Tallies = Mapping[int | None, Counter[Tally]]
"""How many tests have each tally: the cases under their dataset's position, and the other tests under None."""


@dataclass(frozen=True, slots=True)
class DatasetTally:
    """One dataset's cases in one run."""

    position: int
    """The position of its first case in the run. The others follow it."""
    name: str
    cases: int
    needed: int
    tolerated: int
    """How many cases the whole dataset can fail and still pass, even where the run plays only some."""
    report_only: bool
    evaluations: list[str]
    case_verdicts: Mapping[str, int] = field(default_factory=dict)

    @property
    def tally(self) -> Tally:
        counts = (self.case_verdicts.get(each, 0) for each in TALLIED)
        return Tally(self.cases, self.needed, *counts)

    @property
    def shuts_gate(self) -> bool:
        return not self.report_only and self.tally.failed > self.tolerated

    def moved(self, before: Mapping[Tally, int], after: Mapping[Tally, int]) -> "DatasetTally":
        """Return the tally after some of its cases have changed from the first tallies to the second."""
        was, now = count_statuses(before), count_statuses(after)
        return replace(self, case_verdicts={v: self.case_verdicts.get(v, 0) + now[v] - was[v] for v in VERDICTS})

    def recounted(self, tallies: Tallies) -> "DatasetTally":
        statuses = count_statuses(tallies.get(self.position, {}))
        return replace(self, case_verdicts={str(status): count for status, count in statuses.items()})


def counted_statuses(tallies: Tallies, datasets: Iterable[DatasetTally]) -> Counter[Status]:
    """Count one status for each test, and one for each dataset that is not `report_only`."""
    return count_statuses(tallies.get(None, {})) + Counter(d.tally.status for d in datasets if not d.report_only)


def merge_tallies(tallies: Tallies, without: Iterable[DatasetTally] = ()) -> Counter[Tally]:
    left_out, total = {dataset.position for dataset in without}, Counter[Tally]()
    for position, own in tallies.items():
        if position not in left_out:
            total.update(own)
    return total
