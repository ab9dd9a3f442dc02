"""Fitting a conversation to Anthropic's and Gemini's rules, which are stricter than those of chat completions."""

import re
from collections.abc import Sequence

from greenroom.core import jsons
from greenroom.core.jsons import JsonObject

OPENING = "(The conversation begins.)"
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def fit(messages: Sequence[JsonObject]) -> list[JsonObject]:
    """A copy in which the user speaks first, each call has a plain id of its own, and arguments are objects."""
    fitted = []
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    for original in messages:
        message = dict(original)
        if calls := message.get("tool_calls"):
            renamed = {call["id"]: _fresh(call["id"], taken) for call in calls}
            message["tool_calls"] = [
                call | {"id": renamed[call["id"]], "function": _with_an_object(call["function"])} for call in calls
            ]
        elif message["role"] == "tool":
            message["tool_call_id"] = renamed[message["tool_call_id"]]
        fitted.append(message)
    first = next((place for place, message in enumerate(fitted) if message["role"] != "system"), len(fitted))
    if first == len(fitted) or fitted[first]["role"] != "user":
        fitted.insert(first, {"role": "user", "content": OPENING})
    return fitted


def _fresh(call_id: str, taken: set[str]) -> str:
    number = len(taken)
    while call_id in taken or not _PLAIN_ID.fullmatch(call_id):
        number += 1
        call_id = f"call_{number}"
    taken.add(call_id)
    return call_id


def _with_an_object(function: JsonObject) -> JsonObject:
    arguments = function["arguments"].strip() or "{}"
    try:
        is_object = isinstance(jsons.loads(arguments), dict)
    except ValueError:
        is_object = False
    return function | {"arguments": arguments if is_object else jsons.as_text({"unreadable_arguments": arguments})}
