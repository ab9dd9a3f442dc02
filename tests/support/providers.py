"""Serves a stand-in for model providers on loopback, which speaks each one's format and records its requests.

    async with ProviderServer(Reply(calls=[Call("register", {"reason": "cancel"})]), Reply("Done")) as server:
        document = {"model": server.model("anthropic"), ...}

Answers are given in order and the last one repeats. An answer is a `Reply`, which is put in the format that was asked
for; a `Raw` HTTP answer; or a function, sync or async, from the `Received` request to either.
"""

import asyncio
import inspect
import json
import re
from dataclasses import dataclass, field
from ipaddress import ip_network

from aiohttp import web

LOOPBACK = [ip_network("127.0.0.0/8"), ip_network("::1/128")]
MODELS = {
    "chat": "openai/gpt-4o-mini",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-2.5-flash",
    "responses": "openai/responses/gpt-5-mini",
}
WINDOWS = {"chat": 128_000, "anthropic": 200_000, "gemini": 1_048_576, "responses": 272_000}
"""The context window of each of `MODELS`, in tokens. Here a token is four bytes of the request."""
_ROUTES = {
    "chat": "/chat/completions",
    "anthropic": "/messages",
    "gemini": ":generateContent",
    "responses": "/responses",
}


@dataclass
class Call:
    name: str
    arguments: object = field(default_factory=dict)
    id: str = "call_1"


@dataclass
class Reply:
    """A model's answer, which the server puts in the format that was asked for."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str = "stop"
    """`stop`, `length` or `content_filter`. Anything else is sent as it is."""
    usage: tuple[int, int] | None = (10, 5)
    """Input and output tokens."""
    cached: int = 0
    """How many of the input tokens were read from a cache."""
    signature: str | None = None


@dataclass
class Raw:
    """An HTTP answer that is sent exactly as given."""

    status: int = 200
    body: object = b""
    """Bytes, or a value to send as JSON."""
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    """A request that the server received. `wire` names its provider format."""

    wire: str | None
    method: str
    path: str
    headers: object
    data: bytes

    @property
    def body(self):
        return json.loads(self.data)


class ProviderServer:
    def __init__(self, *answers):
        self.answers = list(answers) or [Reply("Hello")]
        self.received = []
        self.window = None
        """A context window, in tokens, in place of the model's own."""
        self.in_flight = self.peak = self.hung_up = 0
        self._changed = asyncio.Event()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def model(self, wire="chat", **fields):
        """Return a document's `model` that reaches this server in that format."""
        return {"name": MODELS[wire], "base_url": self.url + ("/v1beta" if wire == "gemini" else "/v1"), **fields}

    async def until(self, condition):
        """Wait for something to be true of `received`, `in_flight` or `hung_up`."""
        async with asyncio.timeout(20):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    async def _handle(self, request):
        wire = next((wire for wire, route in _ROUTES.items() if request.path.endswith(route)), None)
        received = Received(wire, request.method, request.raw_path, request.headers, await request.content.read())
        self.received.append(received)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        self._changed.set()
        try:
            answer = await self._answer(received)
        except asyncio.CancelledError:
            self.hung_up += 1
            raise
        finally:
            self.in_flight -= 1
            self._changed.set()
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        return web.Response(
            status=answer.status, body=body, headers={"Content-Type": "application/json"} | answer.headers
        )

    async def _answer(self, received):
        if received.wire and (broken := _find_refusal(received)):
            return Raw(400, {"error": {"type": "invalid_request_error", "message": broken}})
        if received.wire and (tokens := len(received.data) // 4) > (window := self.window or WINDOWS[received.wire]):
            return Raw(400, {"error": _too_long(received.wire, tokens, window)})
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if callable(answer):
            answer = answer(received)
        if inspect.isawaitable(answer):
            answer = await answer
        return Raw(200, _FORMATS[received.wire or "chat"](answer)) if isinstance(answer, Reply) else answer


async def never_answer(_):
    """Never answer the request."""
    await asyncio.Event().wait()


def _too_long(wire, tokens, window):
    """Return the error with which the real provider refuses a request that is over its model's window."""
    if wire == "gemini":
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        return {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}
    if wire == "anthropic":
        return {"type": "invalid_request_error", "message": f"prompt is too long: {tokens} tokens > {window} maximum"}
    message = {
        "chat": f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens}.",
        "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    }[wire]
    return {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message}


def _find_refusal(received):
    """Return why the real provider would refuse the request, or None if it would accept it."""
    body = received.body
    if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
        return "half a surrogate pair"
    if received.wire == "gemini" and body["contents"][0]["role"] != "user":
        return "the user must speak first"
    if received.wire != "anthropic":
        return None
    blocks = [block for message in body["messages"] for block in message["content"]]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    ids = [use["id"] for use in uses]
    rules = {
        "anthropic-version and max_tokens are required": "anthropic-version" in received.headers
        and "max_tokens" in body,
        "the user must speak first": body["messages"][0]["role"] == "user",
        "text cannot be blank": all(block["text"].strip() for block in blocks if block["type"] == "text"),
        "ids must be plain and unique": len({each for each in ids if re.fullmatch(r"[\w-]+", each)}) == len(ids),
        "each call needs its result": ids == [each["tool_use_id"] for each in blocks if each["type"] == "tool_result"],
        "input must be an object": all(isinstance(use["input"], dict) for use in uses),
    }
    return next((rule for rule, holds in rules.items() if not holds), None)


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(reply):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        signed = {"extra_content": {"google": {"thought_signature": reply.signature}}} if reply.signature else {}
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _as_text(call.arguments)}}
            | signed
            for call in reply.calls
        ]
    finish = "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish
    body = {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    if reply.usage:
        body["usage"] = {
            "prompt_tokens": reply.usage[0],
            "completion_tokens": reply.usage[1],
            "total_tokens": sum(reply.usage),
            "prompt_tokens_details": {"cached_tokens": reply.cached},
        }
    return body


def _anthropic(reply):
    content = [{"type": "thinking", "thinking": "Hmm.", "signature": reply.signature}] if reply.signature else []
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.calls]
    reasons = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in", "content": content}
    body["stop_reason"] = reasons.get(reply.finish, reply.finish)
    if reply.usage:
        body["usage"] = {
            "input_tokens": reply.usage[0] - reply.cached,
            "cache_read_input_tokens": reply.cached,
            "output_tokens": reply.usage[1],
        }
    return body


def _gemini(reply):
    parts = [{"text": reply.text}] if reply.text else []
    signed = {"thoughtSignature": reply.signature} if reply.signature else {}
    for call in reply.calls:
        parts.append({"functionCall": {"name": call.name, "args": call.arguments}} | signed)
        signed = {}
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(reply.finish, reply.finish)
    content = {"role": "model"} | ({"parts": parts} if parts else {})
    body = {"candidates": [{"index": 0, "content": content, "finishReason": reason}]}
    if reply.usage:
        body["usageMetadata"] = {
            "promptTokenCount": reply.usage[0],
            "cachedContentTokenCount": reply.cached,
            "candidatesTokenCount": reply.usage[1],
            "totalTokenCount": sum(reply.usage),
        }
    return body


def _responses(reply):
    output = []
    if reply.signature:
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": reply.signature})
    if reply.text or not reply.calls:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    output += [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": _as_text(call.arguments)}
        for call in reply.calls
    ]
    body = {"id": "resp_1", "object": "response", "created_at": 1, "error": None, "output": output}
    if cut := {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish):
        body |= {"status": "incomplete", "incomplete_details": {"reason": cut}}
    else:
        body["status"] = "completed" if reply.finish == "stop" else reply.finish
    if reply.usage:
        body["usage"] = {
            "input_tokens": reply.usage[0],
            "input_tokens_details": {"cached_tokens": reply.cached},
            "output_tokens": reply.usage[1],
            "total_tokens": sum(reply.usage),
        }
    return body


_FORMATS = {"chat": _chat, "anthropic": _anthropic, "gemini": _gemini, "responses": _responses}
