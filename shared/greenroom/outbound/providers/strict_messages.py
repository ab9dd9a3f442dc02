"""Fits a conversation to Anthropic's and Gemini's rules, which are stricter than those of chat completions."""

import re
from collections.abc import Sequence

from greenroom.core import jsons
from greenroom.core.jsons import JsonObject
from greenroom.core.messages import AssistantMessage, Message, SystemMessage, ToolCallPart, ToolMessage, UserMessage

OPENING = "(The conversation begins.)"
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def fit_messages(messages: Sequence[Message]) -> list[JsonObject]:
    """Return fresh JSON in which the user speaks first, each call has a unique plain id, and arguments are objects."""
    fitted: list[Message] = []
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    for message in messages:
        if isinstance(message, AssistantMessage) and message.tool_calls:
            renamed = {call.id: _unique_id(call.id, taken) for call in message.tool_calls}
            calls = [
                ToolCallPart(renamed[call.id], call.name, _as_object(call.arguments), call.echo)
                for call in message.tool_calls
            ]
            fitted.append(AssistantMessage(message.text, calls, message.echo))
        elif isinstance(message, ToolMessage):
            fitted.append(ToolMessage(renamed[message.call_id], message.text))
        else:
            fitted.append(message)
    first = next((place for place, message in enumerate(fitted) if not isinstance(message, SystemMessage)), len(fitted))
    if first == len(fitted) or not isinstance(fitted[first], UserMessage):
        fitted.insert(first, UserMessage(OPENING))
    return [dict(message.wire) for message in fitted]


def _unique_id(call_id: str, taken: set[str]) -> str:
    number = len(taken)
    while call_id in taken or not _PLAIN_ID.fullmatch(call_id):
        number += 1
        call_id = f"call_{number}"
    taken.add(call_id)
    return call_id


def _as_object(arguments: str) -> str:
    arguments = arguments.strip() or "{}"
    try:
        is_object = isinstance(jsons.loads(arguments), dict)
    except ValueError:
        is_object = False
    return arguments if is_object else jsons.as_text({"unreadable_arguments": arguments})
