"""The values that record what happened in a conversation: turns, replies, tool calls and traces.

The turn loop fills them in; checks, results and answers read them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final

from pydantic import SkipValidation

from greenroom.core.jsons import Json, JsonObject
from greenroom.core.state import StateSpan
from greenroom.core.usage import Usage, total

WITHHELD = "[A guardrail withheld this message.]"
"""Stands for a blocked message in the history, and is the error of the step that sent it."""


@dataclass(frozen=True)
class Option:
    id: str
    """The option's id, by which a test or a contact can tap it."""
    label: str
    """The text that the contact sees."""


@dataclass
class Reply:
    text: Final[str]
    """The message's text."""
    menu: Final[list[Option] | None] = None
    """The options, if the message is a menu."""


@dataclass(frozen=True)
class Outgoing:
    """A message to someone other than the contact."""

    to: str
    """The recipient."""
    text: str
    """The message's text."""


@dataclass
class PlayedStep:
    id: str | None
    """The step's id in its tool, if it has one."""
    action: str
    """The action that it performed."""
    input: JsonObject
    """The input as it was sent, or would have been. A secret is always its placeholder here."""
    to: str | None = None
    """The recipient of a message or a transfer."""
    output: Json = None
    """What the action answered."""
    error: str | None = None
    """Why the step failed, if it did."""
    mocked: bool = False
    """Whether a mock answered it."""
    real: bool = False
    """Whether it really reached the outside world."""
    seconds: float = 0.0
    """How long it took."""


@dataclass
class ToolCall:
    id: str
    """The id that pairs the call with its result in the model's messages."""
    name: str
    """The tool's name."""
    args: Json
    """The arguments, or their text where that is not JSON."""
    accepted: bool = False
    """The tool exists and the arguments fit its schema. Any other call is only an attempt."""
    result: Json = None
    """What the tool handed back to the model."""
    error: str | None = None
    """Why the call failed or was refused, if it was."""
    mocked: bool = False
    """A mock answered for the whole tool."""
    steps: list[PlayedStep] = field(default_factory=list)
    """The steps that the tool played, in order."""
    actions_not_played: list[str] = field(default_factory=list)
    """The actions of the steps that a mock of the whole tool stood in for."""
    after_replies: int = 0
    """How many replies its turn had sent before it."""
    retrieval: bool = False
    """Its result is retrieved passages."""
    round: int | None = None
    """Which of the model's answers in its turn asked for it, from 1. It is null where that is not known."""


@dataclass
class ReportedCall(ToolCall):
    """A call that a remote says it made of a tool of its own."""

    reported: bool = True
    """Always true. It marks a call that the remote made by itself."""
    real: bool = False
    """The tool really ran."""
    unmocked: bool = False
    """It needed a mock, had none, and was not run."""
    mock: int | None = None
    """The place in the test's `mocks` of the one that answered."""


@dataclass
class CheckResult:
    check: Final[str]
    """The check's name, such as `reply_contains`."""
    passed: Final[bool]
    """Whether the check held."""
    expected: Final[str]
    """What the check asked for, in words."""
    actual: Final[str | None] = None
    """What happened instead, where the check failed."""
    soft: Final[bool] = False
    """Whether it comes from `expect_soft`, and so changes no verdict."""
    reason: Final[str | None] = None
    """The judge's reason, where the judge decided it."""


@dataclass(frozen=True)
class GuardrailResult:
    name: str
    """The guardrail's name."""
    side: str
    """Whether it examined the contact's message (`input`) or a reply (`output`)."""
    effect: str
    """What it did with the message: `passed`, `masked` or `blocked`."""
    reason: str | None = None
    """The judge's reason, where the guardrail has a criterion."""


@dataclass(frozen=True, slots=True)
class Spent:
    """What the agent itself spent on some turns, without any judge or simulated user."""

    seconds: float
    """The time of its model calls and real steps. It leaves out every wait in a queue or for a rate limit."""
    usage: Usage


class _GradingInputs:
    """Gives a turn what only checks read. These are no fields and have private names, so they are never in JSON."""

    _state: StateSpan | None = None
    _spent: Spent | None = None

    @property
    def spent(self) -> Spent | None:
        """What the turn spent. It is None until whoever grades the turn sets it, from `Trace.spent_on`."""
        return self._spent

    @spent.setter
    def spent(self, spent: Spent | None) -> None:
        self._spent = spent

    @property
    def state(self) -> StateSpan | None:
        """The state before and after the turn. It is None in production, and in a copy made with `replace`."""
        return self._state

    @state.setter
    def state(self, span: StateSpan | None) -> None:
        self._state = span


@dataclass
class Turn(_GradingInputs):
    number: int
    """The turn's place in the conversation, from 1."""
    user: str | None
    """What the contact wrote or tapped. None where the turn goes on with the caller's tool results."""
    replies: list[Reply] = field(default_factory=list)
    """The messages that went to the contact."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The calls that the agent made or attempted, in order."""
    outbox: list[Outgoing] = field(default_factory=list)
    """The messages that went to anyone else."""
    errors: list[str] = field(default_factory=list)
    """The agent's own faults. An error that was handed to the model is not one."""
    paused: bool = False
    """Whether the conversation is paused after the turn."""
    lost: bool = False
    """Whether the agent ignored the message."""
    ended: bool = False
    """Whether the agent ended the conversation."""
    transferred_to: str | None = None
    """Where the agent transferred the conversation, if it did."""
    checks: list[CheckResult] = field(default_factory=list)
    """The result of each check on the turn."""
    output: JsonObject | None = None
    """The final answer, where there is an `output_schema` and the answer fits it."""
    guardrails: list[GuardrailResult] = field(default_factory=list)
    """A result for each guardrail and each message that it examined."""

    @property
    def blocked(self) -> bool:
        """Whether a guardrail kept the contact's message from the model."""
        return any(each.side == "input" and each.effect == "blocked" for each in self.guardrails)


@dataclass
class MergedTurn(Turn):
    """A conversation's turns as one, for checks that apply to all of it."""

    parts: Sequence[Turn] = ()

    def __post_init__(self) -> None:
        if spans := [part.state for part in self.parts if part.state]:
            self.state = StateSpan(spans[0].before, spans[-1].after, [path for span in spans for path in span.written])


@dataclass
class RemoteTurn(Turn):
    """A turn of an agent that runs elsewhere."""

    tool_calls: list[ToolCall | ReportedCall] = field(default_factory=list)
    """The calls that Greenroom ran for the remote, and those that it reported of its own tools."""
    revision: str | None = None
    """The version of the remote's code, as it reported it."""
    calls_known: bool = True
    """False once the remote has been asked and has not said which of its own tools it called."""
    watched_tools: list[str] | None = None
    """The only tools whose calls it reports, where it names them."""
    retrieved: list[Json] = field(default_factory=list)
    """The passages that the remote reported having retrieved."""
    sealed: bool | None = None
    """Whether each of its answers reported a seal. None if it gave no report."""
    mocked_requests: list[str] = field(default_factory=list)
    """The method and URL of each HTTP request that its seal answered from a mock."""

    def watch_only(self, tools: Sequence[str] | None) -> None:
        """Narrow `watched_tools` to those that this answer of the remote also names."""
        if tools is not None:
            self.watched_tools = sorted(
                set(tools).intersection(tools if self.watched_tools is None else self.watched_tools)
            )


def all_sealed(reports: Iterable[bool | None]) -> bool | None:
    """Return whether a remote reported a seal each time that it reported at all, or None if it never did."""
    known = [each for each in reports if each is not None]
    return all(known) if known else None


def were_sealed(turns: Iterable[Turn]) -> bool | None:
    return all_sealed(turn.sealed for turn in turns if isinstance(turn, RemoteTurn))


@dataclass
class ModelCall:
    """One call. It was sent the trace's `messages[start:end]`, after `system` or else the trace's system message."""

    turn: Final[int]
    """The number of the turn that made the call."""
    start: Final[int]
    """The index in the trace's `messages` of the first message that was sent."""
    end: Final[int]
    """The index after the last message that was sent."""
    system: Final[str | None]
    """The system message, or null where it was the trace's own."""
    finish: Final[str]
    """Why the model stopped answering."""
    usage: Final[Usage]
    """The call's tokens and cost."""
    # A probe's calls take exactly 0, which validation would read back as 0.0.
    seconds: Final[SkipValidation[float]]
    """How long the call took."""


@dataclass(frozen=True)
class Exchange:
    """One call of a model that is not the agent."""

    role: str
    """Whether the model was the `judge` or the `simulator`, which plays the user."""
    model: JsonObject
    """The model's settings."""
    messages: list[JsonObject]
    """The prompt. The steps in a judge's prompt are stored with the usual parts hidden, though it saw them."""
    answer: str | None
    """The text that the model answered with."""
    finish: str
    """Why the model stopped answering, or `error` where no answer came."""
    usage: Usage
    """The call's tokens and cost."""
    seconds: float
    """How long the call took."""


@dataclass(frozen=True)
class Retrieved:
    turn: int
    """The number of the turn that called the tool."""
    tool: str
    """The tool's name."""
    passages: Json
    """The tool's result."""


@dataclass
class Trace:
    model: JsonObject
    """The model's settings."""
    tools: list[JsonObject]
    """The tools that the model was offered."""
    # A trace keeps the JSON that was sent, not typed messages: redaction may hide any text in it, even a role.
    messages: list[JsonObject] = field(default_factory=list)
    """The model's messages, with notes, placeholders and cuts where it was sent them."""
    calls: list[ModelCall] = field(default_factory=list)
    """The agent's own model calls."""
    exchanges: list[Exchange] = field(default_factory=list)
    """The calls of the simulated user and of the judge, including those for guardrails' criteria."""
    retrieved: list[Retrieved] = field(default_factory=list)
    """Each result of a tool that has `retrieval`. The judge reads these as retrieved passages."""

    @property
    def system_message(self) -> list[JsonObject]:
        """The first message if it is the system's, as a list of one or none."""
        return self.messages[:1] if self.messages and self.messages[0]["role"] == "system" else []

    def spent_on(self, turns: Sequence[Turn]) -> Spent:
        numbers = {turn.number for turn in turns}
        calls = [call for call in self.calls if call.turn in numbers]
        in_steps = [step.seconds for turn in turns for call in turn.tool_calls for step in call.steps if step.real]
        return Spent(sum([call.seconds for call in calls]) + sum(in_steps), total([call.usage for call in calls]))

    @property
    def usage(self) -> Usage:
        return total([each.usage for each in self.calls] + [each.usage for each in self.exchanges])
