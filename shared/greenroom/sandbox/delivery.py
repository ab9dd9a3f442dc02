"""Changes a trial's finished turn, and its conversation, as production does when it delivers and stores one."""

from dataclasses import replace

from greenroom.core.redaction import Redactor
from greenroom.core.transcript import PlayedStep, ToolCall, Turn
from greenroom.document.agent.agent import Agent
from greenroom.runtime.conversation import Conversation
from greenroom.runtime.delivery import arguments_to_deliver, options_to_deliver, turn_to_deliver


def _step_as_delivered(step: PlayedStep, redactor: Redactor) -> PlayedStep:
    # Only a message, a menu and a transfer have an addressee.
    return step if step.to is None else replace(step, input=redactor.value(step.input), to=redactor.text(step.to))


def _call_as_delivered(call: ToolCall, agent: Agent, redactor: Redactor) -> ToolCall:
    tool = agent.toolbox.get(call.name)
    if tool and not tool.steps and call.accepted:
        return replace(call, args=arguments_to_deliver(call.args, redactor))
    return replace(call, steps=[_step_as_delivered(step, redactor) for step in call.steps])


def as_delivered(turn: Turn, agent: Agent, redactor: Redactor) -> Turn:
    """Return the turn as the checks must see it. It is `turn` itself unless a credential had to be removed."""
    calls = [_call_as_delivered(call, agent, redactor) for call in turn.tool_calls]
    delivered = replace(turn_to_deliver(turn, redactor), tool_calls=calls)
    return turn if delivered == turn else delivered


def remove_credentials_from_state(conversation: Conversation, redactor: Redactor) -> None:
    """Leave the conversation and its contact as production's next turn would read them from the store."""
    contact = conversation.contact
    contact.name, contact.attributes = redactor.value(contact.name), redactor.value(contact.attributes)
    conversation.attributes = redactor.value(conversation.attributes)
    conversation.menu = options_to_deliver(conversation.menu, redactor)
    conversation.transferred_to = redactor.value(conversation.transferred_to)
