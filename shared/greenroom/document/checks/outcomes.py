"""What grading produces: a result, or an open check with the questions that the judge must answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from greenroom.core.transcript import CheckResult
from greenroom.document.base.strict import Text

MOST_CRITERIA = 50

Criteria = Annotated[list[Text], Field(max_length=MOST_CRITERIA)]


@dataclass(frozen=True, slots=True)
class Question:
    criterion: str
    argument: str | None = None
    """The tool's argument that the criterion is about, as JSON.

    It is None if the criterion is about the conversation.
    """
    of_output: bool = False
    """Whether `argument` is a value from the agent's output, rather than a tool's argument."""


@dataclass(frozen=True, slots=True)
class Ruling:
    met: bool
    reason: str


Rulings = Mapping[Question, Ruling]


@dataclass(frozen=True, slots=True)
class Undecided:
    questions: Sequence[Question]
    holds: Callable[[Rulings], bool]


Finding = tuple[str, str | Undecided | None]
"""What a check expected, and then what happened instead: None if it passed, or Undecided if the judge must say."""


@dataclass(frozen=True, slots=True)
class OpenCheck:
    """A check that waits for the judge."""

    check: str
    expected: str
    undecided: Undecided
    soft: bool

    def settled(self, rulings: Rulings) -> CheckResult:
        reason = " ".join(rulings[question].reason for question in dict.fromkeys(self.undecided.questions))
        passed = self.undecided.holds(rulings)
        actual = None if passed else f"the judge found: {reason.removesuffix('.')}"
        return CheckResult(self.check, passed, self.expected, actual, self.soft, reason)

    def unanswered(self, why: str) -> CheckResult:
        return CheckResult(self.check, False, self.expected, why.removesuffix("."), self.soft)


Outcome = CheckResult | OpenCheck


def to_outcome(check: str, finding: Finding, *, soft: bool = False) -> Outcome:
    expected, actual = finding
    if isinstance(actual, Undecided):
        return OpenCheck(check, expected, actual, soft)
    return CheckResult(check, actual is None, expected, actual, soft)


def ask_judge(criterion: str) -> Finding:
    question = Question(criterion)
    return criterion, Undecided([question], lambda rulings: rulings[question].met)
