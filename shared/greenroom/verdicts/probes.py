"""Works out from a probe's trials which tests are too weak to catch a broken agent."""

from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from greenroom.verdicts.status import Status

Broken = Literal["courtesy", "echo", "every_tool"]
Kind = Literal["courtesy", "echo", "every_tool", "intact", "without_paragraph", "without_tool"]
ProbeOutcome = Literal["passed", "failed", "stopped", "unjudged"]
"""The outcome of one test against one agent. `stopped` means that it failed before the test's own checks."""
ProbeFinding = Literal["weak", "sharp", "unjudged", "unanswered"]

BROKEN: tuple[Broken, ...] = ("courtesy", "echo", "every_tool")

STOPPED = "Stopped short of the test's own checks"
"""The title that is stored for a broken agent's trial if `is_dead_end`, and for no other trial."""

_NO_REPLY = {"no_error", "delivered"}
_FORMAT_CHECKS = {"nothing_after_menu", "no_planning_text"}
"""Every turn has these checks, so they say nothing of one test."""


@dataclass(frozen=True)
class Player:
    """One of the agents that play a probe."""

    kind: Kind
    paragraph: int | None = None
    """The paragraph of the system prompt that is removed, counting from 1."""
    tool: str | None = None
    excerpt: str | None = None
    """How that paragraph begins."""

    @property
    def name(self) -> str:
        removed = self.paragraph or self.tool
        return f"{self.kind.replace('_', ' ')} {removed}" if removed else self.kind


def is_dead_end(failed_checks: Set[str]) -> bool:
    """Return whether these failures say nothing of the test: the turn gave no reply, or only implicit checks failed."""
    return bool(failed_checks & _NO_REPLY) or failed_checks <= _FORMAT_CHECKS


def outcome_of(status: Status, title: str | None) -> ProbeOutcome:
    """Work out the outcome from a test's verdict and the title of one of its failed trials."""
    if status != "failed":
        return "passed" if status == "passed" else "unjudged"
    return "stopped" if title == STOPPED else "failed"


def finding_of(against_broken: Collection[ProbeOutcome]) -> ProbeFinding:
    """Classify a test by its outcomes against the broken agents. One unjudged outcome keeps it from being weak."""
    if "failed" in against_broken:
        return "sharp"
    if "unjudged" in against_broken:
        return "unjudged"
    return "weak" if "passed" in against_broken else "unanswered"


def find_catching_tests(
    outcomes: Sequence[ProbeOutcome], control: Iterable[ProbeOutcome]
) -> tuple[list[int], bool | None]:
    """Return the indexes of the tests that caught a changed agent, and whether any did, or None if that is unknown.

    A test counts only if the unchanged agent, the control, passes it.
    """
    pairs = list(zip(control, outcomes, strict=True))
    if places := [place for place, pair in enumerate(pairs) if pair == ("passed", "failed")]:
        return places, True
    still_open = any("unjudged" in pair and pair[0] != "failed" and pair[1] != "passed" for pair in pairs)
    return [], False if ("passed", "passed") in pairs and not still_open else None
