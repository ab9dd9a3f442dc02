"""Lets a person chat with a draft in the sandbox. Each message is a trial of one turn, and nothing is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from greenroom.core.errors import BadInput, CouldNotRun, Fault, OutOfBudget
from greenroom.core.json_shape import JsonShape
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.state import StateError
from greenroom.core.transcript import RemoteTurn, Reply, ReportedCall, Turn
from greenroom.core.usage import Usage
from greenroom.document.agent.remote import describe_unsealed
from greenroom.document.base.strict import Label, Moment, Strict, Text
from greenroom.document.base.templates import escape
from greenroom.document.checks.expect import Expect
from greenroom.document.document import Document
from greenroom.document.suite import Suite
from greenroom.document.tests.kinds import TEST_CHANNEL, PastMessage, Script, ScriptTurn, TestContact
from greenroom.document.tests.mocks import Mock, ToolMocking
from greenroom.live.dependencies import AgentDependencies, load_dependencies
from greenroom.live.qualifications import Qualifications
from greenroom.operations.agents.chat_state import ChatState, chat_state_after, continue_chat
from greenroom.operations.agents.content import (
    Content,
    draft_or_posted_content,
    find_errors,
    open_content,
    refuse_config_errors,
)
from greenroom.operations.agents.real_calls import require_allowed_calls
from greenroom.operations.agents.test_parts import SourceTurn, script_turns
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.snapshot_cache import OpenedAgent
from greenroom.runtime.reply_stream import PieceListener
from greenroom.sandbox.trial import Trial
from greenroom.sandbox.trial_context import TrialContext
from greenroom.sandbox.trial_record import read_trial_record
from greenroom.sandbox.trial_setup import reaches_outside
from greenroom.store.agents import agents
from greenroom.store.companies.settings import settings_of
from greenroom.verdicts.status import Verdict

# These are parts of a test, for the caller to send back. They stay JSON, so that no default is written into them.
_MockJson = Annotated[JsonObject, JsonShape(Mock)]
_PastMessageJson = Annotated[JsonObject, JsonShape(PastMessage)]
_ChatStateJson = Annotated[JsonObject, JsonShape(ChatState)]
_ScriptTurnJson = Annotated[JsonObject, JsonShape(ScriptTurn)]

_SILENCE = Expect.model_validate({"replies": {"max": 0}})


class StateWrite(Strict):
    path: list[str | int] = Field(min_length=1)
    """The keys and indexes that lead to the value."""
    value: Json = None
    """The new value."""
    removed: bool = False
    """Whether the value was removed."""


_StateWriteJson = Annotated[JsonObject, JsonShape(StateWrite)]


class PlaygroundRequest(Strict):
    text: Text | None = None
    """The contact's message. Give this or `tap`."""
    tap: Text | None = None
    """The option of the last menu that the contact taps."""
    expect: Expect | None = None
    """Checks on this turn, as in a test."""
    document: Annotated[JsonObject, JsonShape(Document)] | None = None
    """A document to play in place of the draft. It is not saved."""
    history: list[PastMessage] = Field(default_factory=list)
    """The earlier messages, as the last answer gave them."""
    state: JsonObject = Field(default_factory=dict)
    """It is merged over the document's `state`."""
    state_writes: list[StateWrite] = Field(default_factory=list)
    """What the earlier messages changed in the state, as the last answer gave it."""
    chat_state: ChatState = ChatState()
    """What else the earlier messages left, such as a pause, as the last answer gave it."""
    mocks: list[Mock] = Field(default_factory=list)
    """The mocks that answer tools and steps, as in a test."""
    tool_mocking: ToolMocking = ToolMocking()
    """Which tools are mocked, and what happens when one has no mock."""
    contact: TestContact = TestContact()
    """The person whom the agent is talking to."""
    channel: Label = TEST_CHANNEL
    """The agent sees this as the conversation's channel."""
    clock: Moment | None = None
    """The time that the agent sees."""
    variables: JsonObject = Field(default_factory=dict)
    """These override the variables of the document and the environment."""
    environment: str | None = None
    """The name of one of the document's environments."""
    stream: bool = False
    """Answer with server-sent events: `delta` as the replies are written, then `done` or `error`."""

    @model_validator(mode="after")
    def _one_move(self) -> Self:
        if (self.text is None) == (self.tap is None):
            raise ValueError("A message has either `text` or `tap`")
        return self

    def written_state(self) -> list[JsonObject]:
        return [each.model_dump(exclude_unset=True) for each in self.state_writes]

    def as_test(self) -> Script:
        """Return the request as a test. What was said is escaped, since production never fills in a message."""
        common = {name: value for name, value in self if name in Script.model_fields}
        common["history"] = [PastMessage.model_validate(escape(message.model_dump())) for message in self.history]
        expect = self.expect or (_SILENCE if self.chat_state.paused else None)
        turn = ScriptTurn.model_construct(user=escape(self.text), tap=escape(self.tap), expect=expect)
        return Script.model_construct(name="playground", turns=[turn], **common)


@dataclass(frozen=True)
class PlaygroundAnswer:
    content_hash: str
    """The hash of the document that was played."""
    status: Verdict
    """The turn's verdict, as it would be in a test."""
    reason: str | None
    """Why it failed: a check, or a step that has no mock."""
    turn: Turn | RemoteTurn | None
    """The turn, with its checks. It is null if the greeting could not be built."""
    offered_mock: _MockJson | None
    """If a step had no mock, add this one to `mocks` and send the same message again."""
    history: list[_PastMessageJson]
    """Send this with the next message. After a turn that was cut short it is unchanged, so that you can try again."""
    state_writes: list[_StateWriteJson]
    """How the state now differs from its start. Like `history`, it is to be sent with the next message."""
    usage: Usage
    """What the turn spent."""
    not_sealed: str | None
    """For a remote agent, a sentence that says what the sandbox could not hold back."""
    chat_state: _ChatStateJson
    """A pause, the last menu, what steps changed, and the uses of mocks. It too is to be sent with the next message."""
    greeting: Reply | None
    """The agent's `first_message`, where this message began a conversation. It comes before the turn's replies."""
    script_turn: _ScriptTurnJson | None
    """The turn for a script, with checks that expect what happened. None if it was cut short or blocked."""


def _as_history(turn: Turn, messages: list[JsonObject]) -> Iterator[JsonObject]:
    """Yield the turn as history, from the model's own messages, since a reply that a step sent is not one of them."""
    yield {"role": "user", "text": turn.user}
    asked = max(place for place, message in enumerate(messages) if message["role"] == "user")
    calls = (call for call in turn.tool_calls if not isinstance(call, ReportedCall))
    for message in messages[asked:]:
        if message["role"] != "assistant":
            continue
        if message["content"]:
            yield {"role": "agent", "text": message["content"]}
        made = [next(calls) for _ in message.get("tool_calls", ())]
        if accepted := [
            {"name": call.name, "args": call.args, "result": call.result} for call in made if call.accepted
        ]:
            yield {"role": "agent", "tool_calls": accepted}


def _in_request(fault: Fault, request: PlaygroundRequest) -> Fault:
    if fault.pointer.startswith("/tests/0"):
        return Fault(fault.pointer.removeprefix("/tests/0").removeprefix("/turns/0"), fault.message)
    return fault if request.document is None else Fault(f"/document{fault.pointer}", fault.message)


async def _refuse_unplayable(
    caller: Caller, content: Content, suite: Suite, request: PlaygroundRequest, test: Script
) -> None:
    refuse_config_errors(
        [_in_request(fault, request) for fault in await find_errors(caller, content.agent, [(0, test)], suite=suite)]
    )
    if content.agent.remote and content.agent.remote.test_url is None:
        refuse_config_errors(
            [_in_request(Fault("/remote/test_url", "The playground uses `test_url`, never `url`."), request)]
        )


async def _open_trial_context(
    caller: Caller, content: Content, opened: OpenedAgent, dependencies: AgentDependencies
) -> TrialContext:
    services = caller.services
    model, evaluations = dependencies.open_agent(opened.agent, in_test=True), content.suite.evaluations_by_name
    qualifications = Qualifications(services.db, caller.company, services.settings.lease_seconds)
    qualifications.trusted = (await settings_of(services.db, caller.company)).trusted_judges
    return TrialContext(
        opened.agent,
        model,
        dependencies.redactor,
        dependencies.outside,
        dependencies.open_model,
        evaluations,
        dependencies.scorer,
        qualifications=qualifications,
    )


def _resume(trial: Trial, request: PlaygroundRequest) -> None:
    """Give the trial what the chat's earlier messages left."""
    try:
        trial.state.apply(request.written_state())
    except StateError as error:
        message = f"These do not fit the state: {error}. Start the chat again."
        raise BadInput("invalid_request", [Fault("/state_writes", message)]) from None
    continue_chat(trial, request.chat_state)


@needs("runs:write")
async def play(
    caller: Caller, name: str, request: PlaygroundRequest, on_piece: PieceListener | None = None
) -> PlaygroundAnswer:
    """Play one turn in the sandbox. `on_piece` is told its replies as it would be in production."""
    services, test = caller.services, request.as_test()
    agent = await agents.find_agent(services.db, caller.company, name)
    content = await draft_or_posted_content(caller, name, agent, request.document)
    await require_allowed_calls(caller, agent, content, tests=[test])
    # A chat is no test: `always` could stop it for want of a variable, a judge or a price.
    suite = content.suite.model_copy(update={"always": None, "monitors": []})
    await _refuse_unplayable(caller, content, suite, request, test)
    opened = await open_content(caller, content)
    dependencies = await load_dependencies(services, caller.company, name, opened)
    trial = Trial(await _open_trial_context(caller, content, opened, dependencies), suite.as_played(test))
    _resume(trial, request)
    # A real server's answer can hold values that only the record hides, so then the replies come from the record.
    is_real = reaches_outside(opened.agent, test)
    if on_piece and not is_real:
        trial.stream_to(on_piece)
    result = await trial.play()
    await dependencies.account.flush()
    if result.status == "out_of_budget":
        raise OutOfBudget(str(result.reason))
    if result.cause:
        raise CouldNotRun(result.cause, str(result.reason))
    record = read_trial_record(result.record)
    turn = next(iter(record.turns), None)
    history = dependencies.redactor.value([message.model_dump(exclude_unset=True) for message in request.history])
    greeting = Reply(dependencies.redactor.text(trial.greeting.text)) if trial.greeting else None
    state_writes, chat_state, script_turn = request.written_state(), request.chat_state, None
    # A turn that was cut short has only the checks that had already failed.
    if turn and any(check.passed for check in turn.checks) and record.trace:
        if greeting and greeting.text.strip():
            history.append({"role": "agent", "text": greeting.text})
        if not turn.blocked:
            history = [] if turn.ended else [*history, *_as_history(turn, record.trace.messages)]
            state_writes, chat_state = trial.state.changes(), chat_state_after(trial, test.contact)
            (script_turn,) = script_turns([], [SourceTurn(number=1, turn=turn, agent=opened.agent, setting={})])
    # A step may have copied a value from a real server's answer to the contact or the conversation.
    redactor = trial.record_redactor if is_real else dependencies.redactor
    return PlaygroundAnswer(
        content_hash=content.content_hash,
        status=result.status,
        reason=result.reason,
        turn=turn,
        offered_mock=record.offered_mock,
        history=history,
        state_writes=dependencies.redactor.value(state_writes),
        usage=result.usage,
        not_sealed=describe_unsealed(result.sealed) if opened.agent.remote else None,
        chat_state=redactor.value(chat_state.model_dump(exclude_defaults=True)),
        greeting=greeting,
        script_turn=script_turn,
    )
