"""Turns into completions the errors that are really a model's answer: its bad tool call, or a filtered prompt.

Most providers answer 200 for these. Reading all alike means that an agent's fault is never blamed on its provider.
"""

import re

from greenroom.core import jsons
from greenroom.core.jsons import Json, JsonObject
from greenroom.outbound.completions import first_choice
from greenroom.outbound.egress import HttpResponse
from greenroom.outbound.failures import error_in, wording_of

UNREADABLE_CALL = "unreadable_tool_call"
"""The name given to a bad call in which no tool's name can be found."""
_BAD_CALL = wording_of("bad_call")
_FLAGGED = wording_of("flagged")
_TOOL_NAME = re.compile(r'(?:<function=|default_api[.:]|\bcall:(?!\s|default_api)|"name":\s*")([\w-]{1,64})')


def answer_in_error(response: HttpResponse) -> JsonObject | None:
    """Return the chat completion that an error response stands for, or None if it is a true error."""
    if response.status not in (400, 403):
        return None
    try:
        error = error_in(jsons.loads(response.body))
    except ValueError:
        return None
    if not isinstance(error, dict):
        return None
    if _BAD_CALL.search(str(error.get("code"))):
        message = {"tool_calls": [_bad_call(error.get("failed_generation"))]}
        return {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    if _FLAGGED.search(jsons.as_text(error)):
        return {"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}
    return None


def with_bad_call(completion: JsonObject) -> JsonObject:
    """Return the completion, holding a call in place of a finish reason which says that the model wrote a bad one."""
    if (choice := first_choice(completion)) is None:
        return completion
    reason, native_reason = choice.get("finish_reason"), choice.get("native_finish_reason")
    is_ordinary = reason in ("stop", "tool_calls") and native_reason is None
    if is_ordinary or not _BAD_CALL.search(f"{reason} {native_reason}"):
        return completion
    message = choice["message"] if isinstance(choice.get("message"), dict) else {}
    # The model has to make its calls again, so none of them is run now.
    message = message | {"tool_calls": [_bad_call(choice.get("finish_message"))]}
    return completion | {"choices": [{"message": message, "finish_reason": "tool_calls"}]}


def _bad_call(written: Json) -> JsonObject:
    """Return the call that the model tried to write, for the turn loop to judge as it judges any other."""
    text = written if isinstance(written, str) else ""
    try:
        parsed = jsons.loads(text)
    except ValueError:
        found = _TOOL_NAME.search(text)
        return {"function": {"name": found[1] if found else UNREADABLE_CALL, "arguments": text}}
    match parsed:
        case {"name": str(name), "arguments": arguments}:
            return {"function": {"name": name, "arguments": arguments}}
    return {"function": {"name": UNREADABLE_CALL, "arguments": text}}
