"""Production messages, and the conversations and contacts that they leave."""

from typing import Annotated

from greenroom.api.contract.marks import CALLS_OUT
from greenroom.api.inputs import Paged, Who, body
from greenroom.api.routing import Routes
from greenroom.operations.base.paging import Page
from greenroom.operations.conversations import conversations, messages
from greenroom.operations.conversations.conversations import ConversationWithTurns
from greenroom.operations.conversations.messages import MessageAnswer, MessageRequest
from greenroom.store.conversations.contacts import StoredContact
from greenroom.store.conversations.reading import ConversationSummary, Filters

route = Routes("conversations")


@route("POST /v1/agents/{agent}/messages", messages.send_message)
async def send_message(
    caller: Who, agent: str, message: Annotated[MessageRequest, body(MessageRequest)]
) -> Annotated[MessageAnswer, CALLS_OUT]:
    return await messages.send_message(caller, agent, message)


@route("GET /v1/conversations", conversations.list_conversations)
async def list_conversations(
    caller: Who,
    paging: Paged,
    agent: str | None = None,
    contact: str | None = None,
    channel: str | None = None,
    paused: bool | None = None,
) -> Page[ConversationSummary]:
    return await conversations.list_conversations(caller, Filters(agent, contact, channel, paused), paging)


@route("GET /v1/conversations/{conversation_id}", conversations.get_conversation)
async def get_conversation(caller: Who, conversation_id: str, paging: Paged) -> ConversationWithTurns:
    return await conversations.get_conversation(caller, conversation_id, paging)


@route("POST /v1/conversations/{conversation_id}/resume", conversations.resume)
async def resume_conversation(caller: Who, conversation_id: str) -> ConversationSummary:
    return await conversations.resume(caller, conversation_id)


@route("GET /v1/contacts/{contact_id:path}", conversations.get_contact)
async def get_contact(caller: Who, contact_id: str) -> StoredContact:
    return await conversations.get_contact(caller, contact_id)


@route("DELETE /v1/contacts/{contact_id:path}", conversations.erase_contact, 204)
async def erase_contact(caller: Who, contact_id: str) -> None:
    await conversations.erase_contact(caller, contact_id)
