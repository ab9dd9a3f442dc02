"""Copies a turn that is still being played, as it should read if it never went any further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from greenroom.core.messages import AssistantMessage, Message, ToolMessage, to_wire
from greenroom.core.transcript import PlayedStep, ToolCall, Trace, Turn
from greenroom.document.agent import actions
from greenroom.runtime.conversation import Conversation, PendingCall
from greenroom.runtime.turn_context import TurnContext

OUTCOME_UNKNOWN = "This step may have been carried out. Its result is not known."
NOT_SENT = "This step was not carried out, because it could not be recorded first."
UNFINISHED = "This turn has not finished: it is still being answered, or it was interrupted."
_NOT_RUN = "The turn was interrupted before this tool was run."
_INTERRUPTED = (
    "The turn was interrupted while this tool ran. `steps` says how far it got. A step whose outcome is unknown may "
    "have taken effect, so do not repeat it without checking."
)


@dataclass(frozen=True, slots=True)
class TurnState:
    """All that a turn has changed, from which its stored form and its answer are built."""

    conversation: Conversation
    history: Sequence[Message]
    turn: Turn
    trace: Trace
    pending: list[PendingCall]


def _copy_step(step: PlayedStep) -> PlayedStep:
    is_leaving = step.error == OUTCOME_UNKNOWN and actions.action_named(step.action).goes_to is not None
    return replace(step, real=step.real or is_leaving)


def _outcome(step: PlayedStep) -> str:
    return {None: "done", OUTCOME_UNKNOWN: "unknown", NOT_SENT: "not run"}.get(step.error, "failed")


def _calls_without_results(history: Sequence[Message], turn: Turn) -> list[ToolCall]:
    answered = set()
    for message in reversed(history):
        if isinstance(message, ToolMessage):
            answered.add(message.call_id)
        elif isinstance(message, AssistantMessage) and message.tool_calls:
            waiting = {part.id for part in message.tool_calls} - answered
            return [call for call in turn.tool_calls[-len(message.tool_calls) :] if call.id in waiting]
        else:
            break
    return []


def _close_call(call: ToolCall) -> ToolMessage:
    """Give an open call a result. It holds no step's output, since the tool's `result` may keep that from the model."""
    call.error = _INTERRUPTED if call.steps else _NOT_RUN
    steps = [{"id": step.id, "action": step.action, "outcome": _outcome(step)} for step in call.steps]
    call.result = {"error": call.error, "steps": steps}
    return ToolMessage.from_result(call.id, call.result)


def close_open_calls(context: TurnContext, turn: Turn) -> None:
    """Give a result to each call that a failure cut short, or providers would refuse every later message."""
    pending = {call.id for call in context.conversation.pending}
    for call in _calls_without_results(context.history, turn):
        if call.id not in pending:
            context.add(_close_call(call))


def turn_so_far(context: TurnContext, turn: Turn) -> TurnState:
    """Return a copy in which every tool call has a result, as providers require of a history."""
    conversation = context.conversation
    copy = replace(
        turn,
        # The output guardrails have not seen these replies yet.
        replies=[] if context.agent.guardrails.output else list(turn.replies),
        tool_calls=[replace(call, steps=[_copy_step(step) for step in call.steps]) for call in turn.tool_calls],
        errors=[*turn.errors, UNFINISHED],
        paused=conversation.paused,
        ended=conversation.ended,
        transferred_to=conversation.transferred_to,
    )
    results = [_close_call(call) for call in _calls_without_results(context.history, copy)]
    return TurnState(
        conversation=replace(conversation, pending=[]),
        history=[*context.history, *results],
        turn=copy,
        trace=replace(context.trace, messages=[*context.trace.messages, *to_wire(results)]),
        pending=[],
    )
