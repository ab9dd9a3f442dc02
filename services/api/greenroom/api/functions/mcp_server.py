"""This is the MCP server. It is imported on first use, since the `mcp` package costs over half a second and 18 MB."""

import logging
from importlib.metadata import version
from typing import Any

import structlog
from fastapi import Request, Response
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.types import Message

from greenroom.api.functions.execution import execute
from greenroom.api.functions.table import FUNCTIONS, Function
from greenroom.api.problems import status_of
from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, GreenroomError, NotFound
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.core.parsing import Parsed
from greenroom.operations.base.access import Caller
from greenroom.store.base.database import UNREACHABLE

_ARGUMENTS = "/params/arguments"
_VERSION = version("greenroom")
_log = structlog.get_logger()
# The library would log each request's session, and at DEBUG whole documents with their header values.
logging.getLogger("mcp").setLevel(logging.WARNING)


def _describe_function(name: str, function: Function) -> str:
    fields = sorted(function.arguments.model_fields.values(), key=lambda field: not field.is_required())
    names = (f"{field.alias}{'' if field.is_required() else '?'}" for field in fields)
    return f"- {name}({', '.join(names)}): {function.purpose}"


_TOOL = types.Tool(
    name="execute_function",
    description="\n".join(
        [
            "Edit, test, publish and roll back Greenroom agents. `agentId` is the agent's name; `?` marks an optional "
            "argument. The usual order is getDraft, saveDraft, validateDraft, testDraft, getTestRun with `wait` until "
            "`finishedAt` is set, then publish with the run's `contentHash`. Arguments and answers are camelCase; an "
            "agent's `document` keeps its own snake_case fields. An error has a stable `code` and says what to do.",
            *(_describe_function(name, function) for name, function in FUNCTIONS.items()),
        ]
    ),
    input_schema={
        "type": "object",
        "properties": {
            "resource": {"type": "string", "enum": ["agents"]},
            "function": {"type": "string", "enum": list(FUNCTIONS)},
            "args": {"type": "object", "additionalProperties": True, "description": "The function's arguments."},
        },
        "required": ["resource", "function", "args"],
        "additionalProperties": False,
    },
)


def _result(value: JsonObject, *, failed: bool = False) -> types.CallToolResult:
    text = dumps(value).decode()
    # The library cannot write half a surrogate pair, which the text holds as an escape.
    structured = None if "\\ud" in text else loads(text)
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured, is_error=failed)


def _failure(status: int, code: str, detail: str, facts: JsonObject | None = None) -> types.CallToolResult:
    return _result({"status": status, "code": code, "detail": detail} | (facts or {}), failed=True)


async def _call_tool(caller: Caller, name: str, message: Parsed) -> types.CallToolResult:
    """Call the tool with the arguments as Greenroom parsed them, since the library's parser drops duplicate keys."""
    faults = tuple(Fault(fault.pointer.removeprefix(_ARGUMENTS), fault.message) for fault in message.faults)
    try:
        if name != _TOOL.name:
            raise NotFound(f"There is no tool `{name[:80]}`. Use `{_TOOL.name}`.")
        caller.require("automation:admin")
        return _result(await execute(caller, Parsed(message.value["params"].get("arguments") or {}, faults)))
    except GreenroomError as error:
        return _failure(status_of(error), error.code, error.detail, error.facts)
    except UNREACHABLE:
        return _failure(503, "unavailable", "The database is unreachable. Try again.")
    except Exception:
        # Left to the library, the error's own text would reach the caller.
        _log.exception("a function failed")
        return _failure(500, "internal_error", "Greenroom failed. The API's log has the error.")


async def serve(request: Request, caller: Caller, body: bytes, message: Parsed) -> Response:
    """Answer one message, with a server that lasts as long as the request and knows only this caller."""
    if faults := [fault for fault in message.faults if not fault.pointer.startswith(f"{_ARGUMENTS}/")]:
        raise BadInput("invalid_request", faults)
    sent: list[Message] = []
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_TOOL])

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await _call_tool(caller, params.name, message)

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    async def send(part: Message) -> None:
        sent.append(part)

    manager = StreamableHTTPSessionManager(
        Server("greenroom", version=_VERSION, on_list_tools=list_tools, on_call_tool=call_tool),
        json_response=True,
        stateless=True,
        # DNS rebinding gains nothing against a server that wants a key with every request.
        security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        max_request_body_size=limits.REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(request.scope, receive, send)
    start, *parts = sent
    return Response(b"".join(part.get("body", b"") for part in parts), start["status"], Headers(raw=start["headers"]))
