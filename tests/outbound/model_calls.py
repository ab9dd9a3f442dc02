"""Calling a model as the turn loop does."""

import socket
from contextlib import contextmanager

import pytest

from greenroom.core.errors import CouldNotRun
from greenroom.core.messages import OfferedTool, read_messages
from greenroom.runtime.model import ModelRequest

KEY = "sk-company-0123456789"
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi there"}]


def tool(name="register", parameters=None):
    parameters = parameters or {"type": "object", "properties": {"reason": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": parameters}}


def offered(tools):
    return [OfferedTool(**each["function"]) for each in tools]


async def ask(model, messages=HELLO, tools=(), seconds=20):
    return await model.complete(ModelRequest(read_messages(messages), offered(tools), seconds))


async def fault_of(model, **request):
    with pytest.raises(CouldNotRun) as caught:
        await ask(model, **request)
    return caught.value


def called(*calls):
    """The messages for one round of `(id, arguments, result)` calls."""
    listed = [
        {"id": id, "type": "function", "function": {"name": "register", "arguments": text}} for id, text, _ in calls
    ]
    results = [{"role": "tool", "tool_call_id": id, "content": result} for id, _, result in calls]
    return [{"role": "assistant", "content": None, "tool_calls": listed}, *results]


@contextmanager
def closed_port():
    """A loopback port that is held, so that nobody else has it, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
