"""Which failures a judge may group, and what is kept of the groups that it proposes."""

from collections.abc import Iterable, Sequence
from typing import Literal

Grouping = Literal["pending", "completed", "failed"]

JUDGED_TITLE = r"^(Turn \d+: )?judge:"
"""Finds the title of a trial that failed on a judged criterion, in Python and in Postgres alike."""


def titles_by_trial(trials: Sequence[int], groups: Iterable[tuple[str, Iterable[int]]]) -> dict[int, str]:
    """Groups name trials by their place, from 1. A trial takes the first title that claims it, and may have none."""
    titles: dict[int, str] = {}
    for title, places in groups:
        for place in places:
            if title and 1 <= place <= len(trials):
                titles.setdefault(trials[place - 1], title)
    return titles
