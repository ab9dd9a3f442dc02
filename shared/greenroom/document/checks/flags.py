"""The checks that are written as true or false: a menu was sent, the conversation is paused, a message was ignored."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal, Self

from pydantic import ConfigDict, RootModel

from greenroom.core.transcript import Turn
from greenroom.document.agent import actions
from greenroom.document.checks.base import Check, NamedTool, Need, NeedsActionsPlayed, Place, Rewrite
from greenroom.document.checks.outcomes import Finding


class Flag(RootModel[bool], Check):
    """A check of whether some action took effect in the turn."""

    model_config = ConfigDict(strict=True, frozen=True)

    wording: ClassVar[tuple[str, str]]
    """How a result describes false, and then true."""
    set_by: ClassVar[tuple[str, ...]]
    """The actions that make it true."""

    @abstractmethod
    def is_set(self, turn: Turn) -> bool: ...

    def grade(self, turn: Turn) -> Iterator[Finding]:
        actual = self.is_set(turn)
        yield f"that {self.wording[self.root]}", None if actual == self.root else self.wording[actual]

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self

    def named_tools(self) -> Iterable[NamedTool]:
        return ()

    def evidence_needed(self) -> Iterable[Need]:
        return () if self.root else (NeedsActionsPlayed(self.set_by),)

    @property
    def is_empty(self) -> bool:
        return False

    def required_actions(self) -> Iterable[str]:
        return self.set_by if self.root else ()


class MenuSent(Flag):
    wording = ("no menu was sent", "a menu was sent")
    set_by = (actions.MENU,)

    def is_set(self, turn: Turn) -> bool:
        return any(reply.menu for reply in turn.replies)


class Paused(Flag):
    wording = ("the conversation is not paused", "the conversation is paused")
    set_by = (actions.PAUSE, actions.TRANSFER)

    def is_set(self, turn: Turn) -> bool:
        return turn.paused


class Lost(Flag):
    wording = ("the message was not ignored", "the message was ignored")
    set_by = (actions.IGNORE,)

    def is_set(self, turn: Turn) -> bool:
        return turn.lost

    @property
    def allows_silence(self) -> Literal["never", "if_ignored"]:
        return "if_ignored" if self.root else "never"
