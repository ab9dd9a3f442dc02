"""Picks the failures that a judge may group, and turns the groups that it proposes into titles."""

from collections.abc import Iterable, Sequence
from typing import Literal

Grouping = Literal["pending", "completed", "failed"]

JUDGED_TITLE = r"^(Turn \d+: )?judge:"
"""Finds the title of a trial that failed on a judged criterion, in Python and in Postgres alike."""


def titles_by_trial(trials: Sequence[int], groups: Iterable[tuple[str, Iterable[int]]]) -> dict[int, str]:
    """Give each trial the title of the first group that lists it, if any. Groups list trials by place, from 1."""
    titles: dict[int, str] = {}
    for title, places in groups:
        for place in places:
            if title and 1 <= place <= len(trials):
                titles.setdefault(trials[place - 1], title)
    return titles
