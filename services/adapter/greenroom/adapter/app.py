"""A function from messages to a reply, served as a remote agent."""

import asyncio
import hmac
import inspect
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import Any, TypeAlias

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from greenroom.adapter.protocol import Asked
from greenroom.adapter.tools import decorated, described
from greenroom.adapter.turns import Turn, answering
from greenroom.core.jsons import JsonObject, dumps, loads

AgentFunction: TypeAlias = Callable[[list[JsonObject]], str | Awaitable[str]]

# Not a 5xx, which clients try again: that would repeat a turn's side effects, and hide a crash from a test.
AGENT_FAILED = 424

_log = logging.getLogger("greenroom.adapter")


def _json(status: int, body: JsonObject) -> Response:
    return Response(dumps(body), status, media_type="application/json")


def _error(status: int, message: str) -> Response:
    return _json(status, {"error": {"message": message}})


async def _in_own_thread(function: AgentFunction, messages: list[JsonObject]) -> Any:
    """An agent mostly waits for its model, so a pool's size would be the most trials that could play at once."""
    future: Future[Any] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(messages))
            except StopIteration as error:  # asyncio cannot pass this one on.
                future.set_exception(RuntimeError(described(error)))
            except BaseException as error:
                future.set_exception(error)

    Thread(target=copy_context().run, args=[work], name="greenroom-agent", daemon=True).start()
    return await asyncio.wrap_future(future)


async def _reply(function: AgentFunction, messages: list[JsonObject]) -> str:
    reply = function(messages) if inspect.iscoroutinefunction(function) else await _in_own_thread(function, messages)
    if inspect.isawaitable(reply):
        reply = await reply
    if not isinstance(reply, str):
        raise TypeError(f"The agent's function must return the reply's text, and it returned {type(reply).__name__}.")
    return reply


def _completion(reply: str, turn: Turn, revision: str | None) -> JsonObject:
    evidence = {"tool_calls": turn.calls, "tools": sorted(decorated), "retrieved": turn.retrieved, "revision": revision}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": "remote",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}],
        "greenroom": {key: value for key, value in evidence.items() if value is not None},
    }


async def _answer(function: AgentFunction, asked: Asked, revision: str | None) -> Response:
    reply, crash = "", None
    with answering(asked.greenroom) as turn:
        try:
            reply = await _reply(function, asked.messages)
        except (Exception, SystemExit) as error:
            crash = error
    if turn.spoiled:
        return _error(AGENT_FAILED, turn.spoiled)
    # An unmocked call is the trial's verdict, whatever became of the agent after it.
    if crash is not None and not turn.met_unmocked:
        _log.error("The agent raised an exception", exc_info=crash)
        told = f"The agent raised {described(crash)}" if turn.context.under_test else "The agent failed."
        return _error(AGENT_FAILED, told)
    return _json(200, _completion(reply, turn, revision))


def _is_local(request: Request) -> bool:
    """A proxy on this machine also connects from loopback, and says so in a header."""
    is_proxied = any(name.startswith(("x-forwarded-", "forwarded", "x-real-ip", "via")) for name in request.headers)
    return request.client is not None and request.client.host in ("127.0.0.1", "::1") and not is_proxied


def agent_app(
    function: AgentFunction, *, revision: str | None = None, token: str | None = None, tests: bool | None = None
) -> Starlette:
    """An ASGI app that answers a POST on any path. With `token`, requests must carry it as their bearer token.

    `tests` says whether it plays tests. By default it does for a request that has the token or is from this machine.
    """
    if not callable(function):
        raise TypeError(f"agent_app needs a function from messages to a reply, not {type(function).__name__}.")
    if token is not None and not token.strip():
        raise ValueError("The token is empty. Give a real one, or None to let every request in.")

    async def endpoint(request: Request) -> Response:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())):
            return _error(401, "This agent needs its token, as `Authorization: Bearer <token>`.")
        try:
            asked = Asked.model_validate(loads(await request.body()))
        except ValidationError as error:
            fault = error.errors()[0]
            return _error(400, f"This is not Greenroom's request: /{'/'.join(map(str, fault['loc']))}: {fault['msg']}")
        except ValueError as error:
            return _error(400, f"The request is not JSON: {error}")
        # A test stops the whole process's calls that have no turn, so a stranger must not be able to start one.
        if asked.greenroom.mocks is not None:
            if tests is False:
                return _error(403, "This agent plays no tests. Point `test_url` at one that does.")
            if not (tests or token or _is_local(request)):
                return _error(403, "To play tests from another machine, give agent_app a `token`, or `tests=True`.")
        return await _answer(function, asked, revision)

    app = Starlette(routes=[Route("/{path:path}", endpoint, methods=["POST"])])
    app.state.agent_function = function  # `greenroom test --target` serves it under its own revision and token.
    return app
