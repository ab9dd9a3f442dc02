"""Types for JSON that the code passes on as it was stored or written, and so holds in no dataclass of its own."""

from dataclasses import dataclass, fields, make_dataclass
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, create_model

from greenroom.api.functions.execution import FunctionCall
from greenroom.api.functions.table import FUNCTIONS
from greenroom.core import transcript
from greenroom.core.errors import Cause, Fault
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.agent.models import ModelSettings
from greenroom.document.document import Document
from greenroom.document.tests.kinds import PastMessage, Test
from greenroom.document.tests.mocks import Mock
from greenroom.operations.agents import playground, snapshots
from greenroom.operations.agents.agents import AgentSummary
from greenroom.operations.agents.validation import ValidateRequest
from greenroom.operations.conversations import conversations
from greenroom.operations.conversations.messages import MessageAnswer
from greenroom.operations.library import library, made_tests
from greenroom.operations.releases import releases
from greenroom.operations.releases.check import CheckAnswer
from greenroom.operations.results import run_results, trial_results
from greenroom.operations.runs.planning import RunRequest
from greenroom.sandbox.evaluator import LogEntry
from greenroom.store.companies.settings import CompanySettings
from greenroom.store.companies.webhooks import Delivery
from greenroom.store.releases.releases import Release


def _any_of(shapes: list[Any]) -> Any:
    return reduce(or_, shapes)


def _exactly(text: str) -> Any:
    literal: Any = Literal
    return literal[text]


class OpenAiError(BaseModel):
    message: str
    type: str
    code: str
    param: str | None


class Problem(BaseModel, extra="allow", use_attribute_docstrings=True):
    """An RFC 9457 problem. Some codes add members of their own."""

    type: str
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """For a person: what is wrong, and what to do."""
    request_id: str | None
    errors: list[Fault] | None = None
    """For bad input, every fault."""
    scope: str | None = None
    """The scope that the key lacks."""
    cause: Cause | None = None
    retry_after: int | None = None
    error: OpenAiError | None = None
    """On the routes that OpenAI clients call."""


CheckProblem = create_model(
    "CheckProblem",
    __base__=Problem,
    __doc__="A problem that holds the whole answer of a check which did not pass.",
    **dict[str, Any]({each.name: (each.type, ...) for each in fields(CheckAnswer)}),
)
CheckRefusal = _any_of([CheckProblem, Problem])


@dataclass
class Health:
    status: Literal["ok", "ready"]


@dataclass(frozen=True)
class UploadedCases(AgentSummary):
    cases: int
    unused_columns: list[str]


@dataclass(frozen=True, kw_only=True)
class TurnCheck(transcript.CheckResult):
    turn: int


@dataclass
class TurnTrace:
    model: JsonObject
    messages: list[JsonObject]
    earlier_messages: int
    exchanges: list[transcript.Exchange]
    retrieved: list[transcript.Retrieved]


@dataclass
class Model:
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


@dataclass
class ModelList:
    object: Literal["list"]
    data: list[Model]


@dataclass
class CalledFunction:
    name: str
    arguments: str


class CompletionCall(BaseModel):
    id: str
    type: Literal["function"]
    function: CalledFunction


class CompletionMessage(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None = None
    tool_calls: list[CompletionCall] = []


@dataclass
class Choice:
    index: int
    message: CompletionMessage
    logprobs: None
    finish_reason: str


@dataclass
class ChunkChoice:
    index: int
    delta: CompletionMessage
    logprobs: None
    finish_reason: str | None


@dataclass
class CompletionUsage:
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


CompletionDetails: Any = make_dataclass(
    "CompletionDetails",
    [*((each.name, each.type) for each in fields(MessageAnswer) if each.name != "tool_calls"), ("ignored", list[str])],
)


@dataclass
class Completion:
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage
    greenroom: CompletionDetails


class CompletionChunk(BaseModel):
    """The stream ends with `[DONE]`, which is not JSON."""

    id: str
    object: Literal["chat.completion.chunk"]
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: CompletionUsage | None = None
    greenroom: CompletionDetails | None = None


AnyFunctionCall = _any_of(
    [
        create_model(
            f"{name[0].upper()}{name[1:]}Call",
            __base__=FunctionCall,
            __doc__=function.purpose,
            function=(_exactly(name), ...),
            args=(function.arguments, ...),
        )
        for name, function in FUNCTIONS.items()
    ]
)


class FunctionResult(BaseModel, extra="allow"):
    """The answer of the matching REST call, with Greenroom's own fields in camelCase."""


class McpMessage(BaseModel, extra="allow"):
    """A JSON-RPC message of the Model Context Protocol."""

    jsonrpc: Literal["2.0"]
    id: str | int | None = None
    method: str | None = None
    params: JsonObject | None = None
    result: Json = None
    error: JsonObject | None = None


class ServerSentEvent(BaseModel):
    """One event of a stream. `x-events` has the schema of its `data`."""

    id: str = ""
    event: str = "message"
    data: str
    retry: int = 0


class JsonSchema(BaseModel, extra="allow"):
    """A JSON Schema, of draft 2020-12."""

    title: str


class OpenApiDocument(BaseModel, extra="allow"):
    openapi: str


@dataclass
class ReleaseChange:
    agent: str
    release: Release
    previous_release_id: str | None
    by: str


@dataclass(frozen=True)
class OutgoingMessage(transcript.Outgoing):
    agent: str
    conversation_id: str
    contact_id: str


@dataclass
class Ping:
    webhook_id: str


def _event(name: str, data: type) -> type:
    title = name.title().replace(".", "") + "Event"
    return make_dataclass(title, [("type", _exactly(name)), ("timestamp", datetime), ("data", data)])


_EVENT_DATA: dict[str, type] = {
    "run.finished": run_results.Run,
    "release.published": ReleaseChange,
    "release.activated": ReleaseChange,
    "message.outgoing": OutgoingMessage,
    "ping": Ping,
}
WEBHOOK_EVENTS = {name: _event(name, data) for name, data in _EVENT_DATA.items()}

FIELDS: dict[type, dict[str, object]] = {
    transcript.RemoteTurn: {"tool_calls": list[transcript.ToolCall | transcript.ReportedCall]},
    run_results.Run: {"options": RunRequest},
    trial_results.TrialDetail: {
        "turns": list[transcript.Turn | transcript.RemoteTurn],
        "checks": list[TurnCheck],
        "trace": transcript.Trace | None,
        "evaluations": list[LogEntry],
    },
    conversations.PastTurn: {
        "replies": list[transcript.Reply],
        "tool_calls": list[transcript.ToolCall | transcript.ReportedCall],
        "outbox": list[transcript.Outgoing],
        "model_calls": list[transcript.ModelCall],
        "guardrails": list[transcript.GuardrailResult],
        "trace": TurnTrace | None,
    },
    playground.PlaygroundAnswer: {
        "turn": transcript.Turn | transcript.RemoteTurn | None,
        "offered_mock": Mock | None,
        "history": list[PastMessage],
    },
    CompanySettings: {"default_model": ModelSettings | None},
    Delivery: {"payload": _any_of([*WEBHOOK_EVENTS.values(), None])},
    **{owner: {"test": Test} for owner in (library.LibraryTest, made_tests.MadeTest)},
    **{
        owner: {"document": Document}
        for owner in (snapshots.SnapshotInFull, releases.ReleaseInFull, releases.Unreleased)
    },
    **{owner: {"document": Document | None} for owner in (RunRequest, ValidateRequest, playground.PlaygroundRequest)},
}
"""What these fields hold, where their own annotations say only that it is JSON."""
