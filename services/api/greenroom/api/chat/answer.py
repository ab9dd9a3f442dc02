"""Writing an agent's answer, or an error, as an OpenAI client expects it."""

import time
from collections.abc import Iterator

from fastapi import Response

from greenroom.api.problems import problem_of, status_of
from greenroom.core.errors import BadInput, GreenroomError
from greenroom.core.jsons import JsonObject, as_text, dumps
from greenroom.core.transcript import Reply
from greenroom.operations.conversations.completions import REPLY_BREAK, issued_id
from greenroom.operations.conversations.messages import MessageAnswer
from greenroom.runtime.conversation import call_entry
from greenroom.runtime.turn import CUT_OFF

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def _text(reply: Reply) -> str:
    return "\n".join([reply.text, *(f"{n}. {option.label}" for n, option in enumerate(reply.menu or (), 1))])


def _calls(answer: MessageAnswer) -> list[JsonObject]:
    return [
        call_entry(issued_id(answer.conversation_id, position), call.name, as_text(call.args))
        for position, call in enumerate(answer.tool_calls)
    ]


def _head(kind: str, agent: str, answer: MessageAnswer) -> JsonObject:
    return {"id": f"chatcmpl-{answer.conversation_id}", "object": kind, "created": int(time.time()), "model": agent}


def _choice(finish: str | None, **content: JsonObject) -> JsonObject:
    return {"choices": [{"index": 0, **content, "logprobs": None, "finish_reason": finish}]}


def _finish(answer: MessageAnswer) -> str:
    cut_off = (finish for finish, error in CUT_OFF.items() if error in answer.errors)
    return "tool_calls" if answer.tool_calls else next(cut_off, "stop")


def _usage(answer: MessageAnswer) -> JsonObject:
    used = answer.usage
    return {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens, "total_tokens": used.tokens}


def _extension(answer: MessageAnswer, ignored: list[str]) -> JsonObject:
    own = {name: value for name, value in vars(answer).items() if name != "tool_calls"}
    return {"greenroom": own | {"ignored": ignored}}


def completion(agent: str, answer: MessageAnswer, ignored: list[str]) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": REPLY_BREAK.join(map(_text, answer.replies))}
    if calls := _calls(answer):
        message |= {"content": message["content"] or None, "tool_calls": calls}
    body = _choice(_finish(answer), message=message) | {"usage": _usage(answer)}
    return _head("chat.completion", agent, answer) | body | _extension(answer, ignored)


def _chunks(answer: MessageAnswer, ignored: list[str]) -> Iterator[JsonObject]:
    yield _choice(None, delta={"role": "assistant", "content": ""})
    for n, reply in enumerate(answer.replies):
        yield _choice(None, delta={"content": (REPLY_BREAK if n else "") + _text(reply)})
    for n, call in enumerate(_calls(answer)):
        yield _choice(None, delta={"tool_calls": [{"index": n, **call}]})
    yield _choice(_finish(answer), delta={}) | _extension(answer, ignored)


def streamed(agent: str, answer: MessageAnswer, ignored: list[str], *, include_usage: bool) -> Response:
    """The turn has ended before the first byte, so a failure is an HTTP status and never a stream cut short."""
    head, chunks = _head("chat.completion.chunk", agent, answer), list(_chunks(answer, ignored))
    if include_usage:
        chunks = [*(chunk | {"usage": None} for chunk in chunks), {"choices": [], "usage": _usage(answer)}]
    events = [*(dumps(head | chunk) for chunk in chunks), b"[DONE]"]
    body = b"".join(b"data: %b\n\n" % event for event in events)
    return Response(body, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})


def refusal(error: GreenroomError) -> Response:
    """The usual problem, with the `error` member that OpenAI clients read."""
    status = status_of(error)
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    place = error.faults[0].pointer if isinstance(error, BadInput) else ""
    member = {"message": error.detail, "type": kind, "code": error.code, "param": place[1:].replace("/", ".") or None}
    error.facts["error"] = member
    response = problem_of(error)
    if "partial" in error.facts:
        # These clients retry a 5xx by themselves, which would carry out the turn's actions again.
        response.headers["x-should-retry"] = "false"
    return response
