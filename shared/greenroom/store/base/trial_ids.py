"""A trial's key packs its run, its test's position in the run, and its repeat.

A run's trials are then one range of the primary key, so no query's plan rests on statistics that a
new run has already outdated.
"""

import re

from greenroom.core import limits

FIRST_LIVE_POSITION = limits.TESTS
"""Positions from this one on are played by the live release, and are no part of the run's own results."""


def first_of(run: int, position: int = 0) -> int:
    return (run << 32) + (position << 16)


def span_of(run: int) -> tuple[int, int]:
    """Return the first and last key that the run's own trials can have."""
    return first_of(run), first_of(run, FIRST_LIVE_POSITION) - 1


def live_span_of(run: int) -> tuple[int, int]:
    return first_of(run, FIRST_LIVE_POSITION), first_of(run + 1) - 1


def whole_span_of(run: int) -> tuple[int, int]:
    return first_of(run), first_of(run + 1) - 1


def is_live(trial: int) -> bool:
    return position_of(trial) >= FIRST_LIVE_POSITION


def span_around(trial: int) -> tuple[int, int]:
    """Return the first and last key that the trials of the same test can have."""
    return trial & ~0xFFFF, trial | 0xFFFF


def run_of(trial: int) -> int:
    return trial >> 32


def position_of(trial: int) -> int:
    return (trial >> 16) & 0xFFFF


def repeat_of(trial: int) -> int:
    return (trial & 0xFFFF) + 1


def public_id(run_public_id: str, trial: int) -> str:
    return f"trial_{run_public_id.removeprefix('run_')}{trial & 0xFFFFFFFF:08x}"


def parts_of(trial_public_id: str) -> tuple[str, int] | None:
    """Return the run's public id and the trial's offset from the run's first key."""
    parts = re.fullmatch(r"trial_([0-9a-f]{24})([0-9a-f]{8})", trial_public_id)
    return (f"run_{parts[1]}", int(parts[2], 16)) if parts else None
