"""Setting a test's scene: a fresh conversation that holds the test's history as production would have."""

from contextlib import suppress
from uuid import uuid4

from pydantic import ValidationError

from greenroom.core.jsons import as_text
from greenroom.core.transcript import Reply
from greenroom.document.agent.actions import Menu
from greenroom.document.agent.agent import Agent
from greenroom.document.tests.kinds import BaseTest, PastMessage, ToolCallTest
from greenroom.runtime.conversation import Contact, Conversation, agent_message, call_entry, result_message
from greenroom.runtime.local_actions import options_of
from greenroom.runtime.model import Model
from greenroom.runtime.turn import greet
from greenroom.runtime.turn_context import TurnContext
from greenroom.runtime.world import World


def new_conversation(agent: Agent, contact: Contact) -> Conversation:
    # A remote may keep its memory under this id, and trials must not share one.
    return Conversation(f"test-{uuid4().hex}" if agent.remote else "test-conversation", contact, "test")


def turn_context_for(agent: Agent, test: BaseTest, world: World, model: Model) -> TurnContext:
    contact = Contact(test.contact.id, test.contact.name, test.contact.attributes)
    variables = test.variables_over(agent.variables_in(test.environment))
    # Where only some arguments are forbidden, an allowed call settles nothing: the next may be the forbidden one.
    stops_at = test.tool if isinstance(test, ToolCallTest) and not (test.absent and test.args) else None
    return TurnContext(agent, new_conversation(agent, contact), world, model, variables, variables, stops_at)


def recall(context: TurnContext, history: list[PastMessage]) -> Reply | None:
    """Returns the greeting. A history that begins with the agent has its own."""
    greeting = greet(context) if not history or history[0].role == "user" else None
    for message in history:
        if message.tool_calls:
            _recall_calls(context, message)
        if message.text.strip():
            context.add(
                {"role": "user", "content": message.text} if message.role == "user" else agent_message(message.text)
            )
    return greeting


def _recall_calls(context: TurnContext, message: PastMessage) -> None:
    calls = {context.conversation.new_call_id(position): call for position, call in enumerate(message.tool_calls)}
    context.add(agent_message("", [call_entry(key, call.name, as_text(call.args)) for key, call in calls.items()]))
    for key, call in calls.items():
        context.add(result_message(key, call.result))
        if call.name == "send_menu":
            with suppress(ValidationError):
                context.conversation.menu = options_of(Menu.model_validate(call.args))
