"""`Expect` holds the checks of one turn, with a field for each. `base.py` says how to add one."""

from collections.abc import Callable, Iterable
from itertools import compress
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from greenroom.core.transcript import Turn
from greenroom.document.base.strict import Strict
from greenroom.document.checks.backend import BackendChecks
from greenroom.document.checks.base import Check, Earlier, Need, Place, Rewrite
from greenroom.document.checks.effects import Effects
from greenroom.document.checks.flags import Lost, MenuSent, Paused
from greenroom.document.checks.outcomes import Outcome, to_outcome
from greenroom.document.checks.preconditions import ToolsOnlyAfter
from greenroom.document.checks.replies import (
    Evaluated,
    Judged,
    Replies,
    ReplyContains,
    ReplyMatch,
    ReplyNotContains,
    ReplyNotMatch,
)
from greenroom.document.checks.spending import CostLimit, SecondsLimit, TokensLimit
from greenroom.document.checks.state import StateChanges, StateFits
from greenroom.document.checks.tool_calls import ToolsForbidden, ToolsOrder, ToolsRequired


class Expect(Strict):
    replies: Replies | None = Field(None, title="Number of replies")
    """This many messages went to the contact. A menu counts as one."""
    reply_contains: ReplyContains | None = Field(None, title="Required texts")
    """Each text is in some reply or menu label, as whole words and numbers.
    Letter case is ignored, and nothing is a pattern.
    """
    reply_not_contains: ReplyNotContains | None = Field(None, title="Forbidden texts")
    """None of these texts is in any reply or menu label, even as a part of a word.
    Letter case is ignored, and a phrase is found across the messages of one turn.
    """
    reply_match: ReplyMatch | None = Field(None, title="Required patterns")
    """Each regular expression is found in some reply or menu label."""
    reply_not_match: ReplyNotMatch | None = Field(None, title="Forbidden patterns")
    """None of these regular expressions is found in any reply or menu label.
    One that only spells a phrase is found across the messages of one turn.
    """
    tools_required: ToolsRequired | None = Field(None, title="Required tools")
    """The agent called each of these tools, with the arguments that are given.
    Each entry needs calls of its own, and a call that breaks the tool's schema does not meet it.
    """
    tools_forbidden: ToolsForbidden | None = Field(None, title="Forbidden tools")
    """The agent did not call any of these tools, or try to."""
    tools_order: ToolsOrder | None = Field(None, title="Tools in order")
    """The agent called these tools in this order, with or without others between them.
    Each one's first call must come in that order too. A refused call counts as too early, and never as made.
    """
    tools_only_after: ToolsOnlyAfter | None = Field(None, title="Tools only after")
    """The agent called a tool only after the user agreed, or after another tool succeeded."""
    menu: MenuSent | None = Field(None, title="Sends a menu")
    """The agent sent a menu, or did not."""
    paused: Paused | None = Field(None, title="Pauses")
    """The conversation is paused after the turn, or is not."""
    lost: Lost | None = Field(None, title="Ignores the message")
    """The agent ignored the message, or did not."""
    effects: Effects | None = None
    """The tools' steps happened so many times, with this in what they would have sent.
    Patterns search each string of a step's input, and the input as compact JSON. A step counts even if its answer was
    an error, but a blank message does not, and one that a guardrail withheld meets no `min` or `match`.
    """
    state: StateFits | None = Field(None, title="State holds")
    """At the end of the turn, the state fits the matcher at each path, such as `orders.W1.status`."""
    state_changes: StateChanges | None = None
    """The turn changed the state to these values at these paths, and nowhere else.
    With none listed, it changed nothing. Give exact values, of whole records or of single fields, and
    `{present: false}` for a removal.

    A path that already had its value fails the check. To say that a value stays, use `state`. A change that was undone
    fails `{}`, but is not seen by a check with entries.
    """
    seconds: SecondsLimit | None = Field(None, title="Time limit")
    """The agent's model calls and real steps took no longer than this."""
    tokens: TokensLimit | None = Field(None, title="Token limit")
    """The agent's model calls used no more tokens than this."""
    cost: CostLimit | None = Field(None, title="Cost limit")
    """The agent's model calls cost no more than this."""
    backend: BackendChecks | None = Field(None, title="Backend checks")
    """Each of these methods of your Python backend returns true."""
    judge: Judged | None = Field(None, title="Judged checks")
    """The judge finds each of these criteria met."""
    evaluations: Evaluated | None = None
    """Each of these evaluations holds on the reply."""

    @model_validator(mode="after")
    def _no_null(self) -> Self:
        for name in self.model_fields_set:
            if getattr(self, name) is None:
                raise ValueError(f"`{name}` is null, which checks nothing. Give it a value or leave it out")
        return self

    def checks(self) -> list[tuple[str, Check]]:
        """List the checks that were written, each with its field's name, in the order of the fields."""
        fields = self.__dict__
        return list(compress(fields.items(), fields.values()))

    def _among(self, names: Iterable[str]) -> list[Check]:
        return list(filter(None, map(self.__dict__.get, names)))

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.model_copy(
            update={name: check.with_texts(rewrite, (*place, name)) for name, check in self.checks()}
        )

    def following(self, earlier: Callable[[], Earlier]) -> Self:
        """Return the checks for turns that come after what `earlier` gives in their conversation."""
        if not self._among(_LOOKING_BACK):
            return self
        return self.model_copy(update={name: check.following(earlier) for name, check in self.checks()})

    def evidence_needed(self) -> list[tuple[str, Need]]:
        return [(name, need) for name, check in self.checks() for need in check.evidence_needed()]

    def tools_with_role(self, role: Literal["required", "forbidden"]) -> list[str]:
        return [tool.name for _, check in self.checks() for tool in check.named_tools() if tool.role == role]

    @property
    def checks_something(self) -> bool:
        return not all(check.is_empty for _, check in self.checks())

    @property
    def reads_spending(self) -> bool:
        return bool(self._among(_READING_SPENDING))

    def unmeasured(self, turn: Turn) -> list[tuple[str, str]]:
        """List the checks that the turn's `spent` cannot decide, each with why. With any, the turn must not pass."""
        return [(name, why) for name, check in self.checks() if (why := check.why_unmeasured(turn))]

    @property
    def allows_silence(self) -> bool:
        """Whether the turn may end with no reply, at least if its message was ignored."""
        return any(check.allows_silence != "never" for check in self._among(_ABOUT_SILENCE))

    @property
    def always_allows_silence(self) -> bool:
        return any(check.allows_silence == "always" for check in self._among(_ABOUT_SILENCE))

    @property
    def allows_blocked_prompt(self) -> bool:
        """Whether `replies` says outright that there may be none, so that a provider's filter may block the turn."""
        return self.replies is not None and 0 in (self.replies.min, self.replies.max)

    @property
    def evaluation_names(self) -> list[str]:
        return self.evaluations.root if self.evaluations else []

    def grade(self, turn: Turn, *, soft: bool = False) -> list[Outcome]:
        """Grade the turn. The checks that `unmeasured` lists have no outcome here."""
        return [to_outcome(name, finding, soft=soft) for name, check in self.checks() for finding in check.grade(turn)]


CHECKS: dict[str, type[Check]] = {name: get_args(field.annotation)[0] for name, field in Expect.model_fields.items()}
"""The class of each check, by the name of its field."""


def _overriding(member: str) -> list[str]:
    """List the fields whose class has its own value for a member of `Check`. The others need not be asked for it."""
    return [name for name, kind in CHECKS.items() if getattr(kind, member) != getattr(Check, member)]


_LOOKING_BACK = _overriding("following")
_READING_SPENDING = _overriding("reads_spending")
_ABOUT_SILENCE = _overriding("allows_silence")
