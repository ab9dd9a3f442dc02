"""Production messages."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations import messages
from greenroom.operations.messages import MessageAnswer, MessageRequest

route = Routes("conversations")


@route("POST /v1/agents/{agent}/messages", messages.send_message)
async def send_message(
    caller: Who, agent: str, message: Annotated[MessageRequest, body(MessageRequest)]
) -> MessageAnswer:
    return await messages.send_message(caller, agent, message)
