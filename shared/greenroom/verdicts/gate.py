"""The gate decides whether the content with one hash may be published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

ReleaseGate = Literal["passed", "forced", "untested"]


@dataclass(frozen=True, slots=True)
class RunMark:
    id: str
    order: int
    """Runs that were started later have higher numbers."""


@dataclass(frozen=True, slots=True)
class GateRecord:
    """What the runs of one content hash have shown. It is kept after their results are deleted."""

    passed: RunMark | None = None
    """The latest full run that passed."""
    failed: RunMark | None = None
    """The latest run, full or not, with a failed test."""
    failed_runs: int = 0
    retried_runs: int = 0


@dataclass(frozen=True, slots=True)
class Gate:
    open: bool
    reason: str
    run_id: str | None = None


def gate_for(record: GateRecord, *, has_tests: bool, live_has_tests: bool, untestable: Sequence[str] = ()) -> Gate:
    if not has_tests:
        if live_has_tests:
            return Gate(False, "This content has no tests, and the live release has some.")
        return Gate(True, "This content has no tests, so it would be published as untested.")
    if untestable:
        return Gate(False, f"This agent cannot be tested. {' '.join(untestable)}")
    passed, failed = record.passed, record.failed
    if failed and (passed is None or failed.order >= passed.order):
        return Gate(False, f"A test failed in the run {failed.id}, and no full run has passed since.", failed.id)
    if passed is None:
        return Gate(False, "No full run has passed on this content.")
    return Gate(True, f"The run {passed.id} passed on this content.", passed.id)
