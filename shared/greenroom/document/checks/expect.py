"""The checks of a turn. Each is its fields and `grade`, a pure method from a turn to results."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Protocol, Self, TypeVar
from urllib.parse import unquote

from pydantic import BeforeValidator, ConfigDict, Field, RootModel, model_validator

from greenroom.core.jsons import Json, as_text, dumps, loads
from greenroom.core.paths import strings_in
from greenroom.core.patterns import found
from greenroom.core.redaction import shown
from greenroom.core.transcript import WITHHELD, PlayedStep, Reply, Turn
from greenroom.document.agent.actions import SEND, ActionName
from greenroom.document.base.strict import Strict
from greenroom.document.checks.implicit import is_blank
from greenroom.document.checks.matchers import Pattern
from greenroom.document.checks.questions import Criteria, Finding, Outcome, criterion_met, outcome
from greenroom.document.checks.tool_calls import RequiredCall, called, each_made

T = TypeVar("T")

_ESCAPE = re.compile(r'\\["\\/bfnrt]')


class Check(Protocol):
    def grade(self, turn: Turn) -> Iterator[Finding]: ...


class Bare(RootModel[T]):
    """A check that is written as a bare array or boolean."""

    model_config = ConfigDict(strict=True, frozen=True)


def _quoted(value: Json) -> str:
    return dumps(value).decode()


def _said(turn: Turn) -> str:
    texts = [_quoted(_whole_text(reply)) for reply in turn.replies]
    return f"the agent said {', then '.join(texts)}" if texts else "the agent said nothing"


def _whole_text(reply: Reply) -> str:
    return "\n".join([reply.text, *(option.label for option in reply.menu)]) if reply.menu else reply.text


def _in_reply(pattern: str, reply: Reply) -> bool:
    if reply.menu and any(found(pattern, part) for part in (reply.text, *(option.label for option in reply.menu))):
        return True
    return found(pattern, _whole_text(reply))


def _in_json(pattern: str, text: str) -> bool:
    """Escapes hide a match: once a line break is written out, the word after it begins with an `n`."""
    if not text.startswith("{") or "\\" not in text:
        return False
    return found(pattern, _ESCAPE.sub(lambda escape: loads(f'"{escape[0]}"'), text))


def mocked_whole(tool: str) -> str:
    return f"a mock answered for the whole of {tool}. Mock its steps, so that they are seen"


def _how_many(least: int, most: int | None, one: str, many: str) -> str:
    noun = one if (least if most is None else most) == 1 else many
    if most is None:
        return f"at least {least} {noun}"
    if most == 0:
        return f"no {one}"
    return f"{'exactly' if least == most else 'at most' if least == 0 else f'{least} to'} {most} {noun}"


def _there_were(count: int) -> str:
    return "there was 1" if count == 1 else f"there were {count}"


class Count(Strict):
    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min}) is above `max` ({self.max}), so it can never pass")
        return self

    def allows(self, count: int, least: int) -> bool:
        return count >= least and (self.max is None or count <= self.max)


class Replies(Count):
    """That many messages went to the contact. A menu is one."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("Give `min`, `max` or both")
        if self.min == 0 and self.max is None:
            raise ValueError("Any number of replies is at least 0, so it can never fail. Give `max` too")
        return self

    def grade(self, turn: Turn) -> Iterator[Finding]:
        count, least = len(turn.replies), self.min or 0
        counted = f"{_there_were(count)}: " if count else ""
        yield (
            _how_many(least, self.max, "reply", "replies"),
            None if self.allows(count, least) else counted + _said(turn),
        )


class ReplyMatch(Bare[list[Pattern]]):
    """Each pattern is found in some reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for pattern in self.root:
            held = any(_in_reply(pattern, reply) for reply in turn.replies)
            yield f"a reply matching /{pattern}/", None if held else _said(turn)


class ReplyNotMatch(Bare[list[Pattern]]):
    """No pattern is found in any reply."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for pattern in self.root:
            broken = any(_in_reply(pattern, reply) or _in_json(pattern, reply.text) for reply in turn.replies)
            yield f"no reply matching /{pattern}/", _said(turn) if broken else None


class Judged(Bare[Criteria]):
    """The judge finds each criterion met."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        return map(criterion_met, self.root)


_by_name = BeforeValidator(
    lambda entry: {"name": entry} if isinstance(entry, str) else entry, json_schema_input_type=RequiredCall | str
)


class ToolsRequired(Bare[list[Annotated[RequiredCall, _by_name]]]):
    """Each entry is met by a call of its own."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        return each_made(self.root, turn.tool_calls)


class ToolsForbidden(Bare[list[str]]):
    """None of them was called, or attempted."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for name in self.root:
            calls = [call for call in turn.tool_calls if call.name == name]
            yield f"no call of {name}", called(calls) if calls else None


class ToolsOrder(Bare[list[str]]):
    """These were called in this order, with others between them or not."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        names = (call.name for call in turn.tool_calls if call.accepted)
        held = all(name in names for name in self.root)
        yield f"calls of {', then '.join(self.root)}", None if held else called(turn.tool_calls)


class Flag(Bare[bool]):
    states: ClassVar[tuple[str, str]]

    def holds(self, turn: Turn) -> bool:
        raise NotImplementedError

    def grade(self, turn: Turn) -> Iterator[Finding]:
        actual = self.holds(turn)
        yield f"that {self.states[self.root]}", None if actual == self.root else self.states[actual]


class MenuSent(Flag):
    states = ("no menu was sent", "a menu was sent")

    def holds(self, turn: Turn) -> bool:
        return any(reply.menu for reply in turn.replies)


class Paused(Flag):
    states = ("the conversation is not paused", "the conversation is paused")

    def holds(self, turn: Turn) -> bool:
        return turn.paused


class Lost(Flag):
    states = ("the message was not ignored", "the message was ignored")

    def holds(self, turn: Turn) -> bool:
        return turn.lost


def _in_step(pattern: str, step: PlayedStep) -> bool:
    texts = [text for _, text in strings_in(step.input)]
    if isinstance(url := step.input.get("url"), str):
        texts.append(unquote(url))
    return any(found(pattern, text) for text in (*texts, as_text(step.input)))


def _happened(step: PlayedStep) -> bool:
    """A blank message is never sent."""
    return step.action != SEND or not (step.input["text"] is None or is_blank(as_text(step.input["text"])))


def _sent(steps: Sequence[PlayedStep]) -> str:
    inputs = ", then ".join(
        as_text(shown(step.input)) + (" (withheld by a guardrail)" if step.error == WITHHELD else "") for step in steps
    )
    return f"{_there_were(len(steps))}: {inputs}" if steps else "there was none"


class Effect(Count):
    action: ActionName | None = None
    tool: str | None = None
    to: str | None = None
    """Whom a message or a transfer went to, exactly. The contact is `contact`."""
    match: list[Pattern] = Field(default_factory=list)
    each_match: list[Pattern] = Field(default_factory=list)
    not_match: list[Pattern] = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_check(self) -> Self:
        if self.action is None and self.tool is None and self.to is None:
            raise ValueError("Say which steps it is about, with `action`, `tool` or `to`")
        if self.max == 0 and (self.match or self.each_match):
            raise ValueError("With `max` 0 there is no step to match. To forbid some content, use `not_match`")
        return self

    def covers(self, tool: str, action: str) -> bool:
        return self.tool in (None, tool) and self.action in (None, action)

    def grade(self, turn: Turn) -> Iterator[Finding]:
        which = "".join(
            f" {word} {value}" for word, value in (("of", self.action), ("in", self.tool), ("to", self.to)) if value
        )
        least = (0 if self.max == 0 else 1) if self.min is None else self.min
        expected = _how_many(least, self.max, "step", "steps") + which
        for call in turn.tool_calls:
            if any(self.covers(call.name, action) for action in call.actions_not_played):
                yield expected, mocked_whole(call.name)
                return
        steps = [
            step
            for call in turn.tool_calls
            for step in call.steps
            if self.covers(call.name, step.action) and self.to in (None, step.to) and _happened(step)
        ]
        # A withheld message is an attempt: it breaks what is forbidden, and meets nothing that is required.
        done = [step for step in steps if step.error != WITHHELD]
        yield expected, None if len(done) >= least and self.allows(len(steps), least) else _sent(steps)
        for patterns, how, among, holds in (
            (self.match, "one", done, any),
            (self.each_match, "each", steps, all),
            (self.not_match, "none", steps, lambda hits: not any(hits)),
        ):
            for pattern in patterns:
                held = holds(_in_step(pattern, step) for step in among)
                yield f"/{pattern}/ in {how} of the steps{which}", None if held else _sent(steps)


class Effects(Bare[list[Effect]]):
    """The tools' steps happened so many times, with this in what they would have sent."""

    def grade(self, turn: Turn) -> Iterator[Finding]:
        for effect in self.root:
            yield from effect.grade(turn)


class Evaluated(Bare[list[str]]):
    """The named evaluations hold on the reply. The trial grades them, since they are the suite's."""


class Expect(Strict):
    replies: Replies | None = None
    reply_match: ReplyMatch | None = None
    reply_not_match: ReplyNotMatch | None = None
    tools_required: ToolsRequired | None = None
    tools_forbidden: ToolsForbidden | None = None
    tools_order: ToolsOrder | None = None
    menu: MenuSent | None = None
    paused: Paused | None = None
    lost: Lost | None = None
    effects: Effects | None = None
    judge: Judged | None = None
    evaluations: Evaluated | None = None

    @model_validator(mode="after")
    def _no_null(self) -> Self:
        for name in self.model_fields_set:
            if getattr(self, name) is None:
                raise ValueError(f"`{name}` is null, which checks nothing. Give it a value or leave it out")
        return self

    @property
    def checks_something(self) -> bool:
        return any(check is not None and getattr(check, "root", None) != [] for check in self.__dict__.values())

    @property
    def allows_silence(self) -> bool:
        return (self.replies is not None and self.replies.max == 0) or (self.lost is not None and self.lost.root)

    @property
    def evaluation_names(self) -> list[str]:
        return self.evaluations.root if self.evaluations else []

    def grade(self, turn: Turn, *, soft: bool = False) -> list[Outcome]:
        checks: dict[str, Check | None] = self.__dict__
        return [
            outcome(name, finding, soft=soft)
            for name, check in checks.items()
            if check is not None and name != "evaluations"
            for finding in check.grade(turn)
        ]
