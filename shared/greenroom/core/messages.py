"""The messages and tools that a model is sent, and their JSON.

The JSON is that of chat completions, which is also how histories and traces are stored. Only this module writes it or
builds messages from it. A message never changes, so its JSON is built once however often the history is sent.
The fields are `Final` rather than the classes frozen, which would triple the cost of making one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final, Self, TypeAlias

from greenroom.core.jsons import Json, JsonObject, as_text


@dataclass(slots=True)
class _Sendable:
    wire: JsonObject = field(init=False, repr=False, compare=False)
    """The message as it is sent, in chat completions JSON. It must not be changed."""


@dataclass(slots=True)
class SystemMessage(_Sendable):
    text: Final[str]

    def __post_init__(self) -> None:
        self.wire = {"role": "system", "content": self.text}


@dataclass(slots=True)
class UserMessage(_Sendable):
    text: Final[str]

    def __post_init__(self) -> None:
        self.wire = {"role": "user", "content": self.text}


@dataclass(slots=True)
class ToolCallPart:
    """A tool call in an assistant's message."""

    id: Final[str]
    name: Final[str]
    arguments: Final[str]
    """The arguments, as JSON text."""
    echo: Final[JsonObject] = field(default_factory=dict)
    """Fields that the provider put on this call and needs back."""

    @property
    def wire(self) -> JsonObject:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **self.echo}


@dataclass(slots=True)
class AssistantMessage(_Sendable):
    text: Final[str]
    """Empty if the message only calls tools."""
    tool_calls: Final[Sequence[ToolCallPart]] = ()
    echo: Final[JsonObject] = field(default_factory=dict)
    """Fields that the provider put on this message and needs back, such as reasoning signatures."""

    def __post_init__(self) -> None:
        calls = {"tool_calls": [call.wire for call in self.tool_calls]} if self.tool_calls else {}
        self.wire = {"role": "assistant", "content": self.text or None, **calls, **self.echo}


@dataclass(slots=True)
class ToolMessage(_Sendable):
    """The result of one tool call."""

    call_id: Final[str]
    text: Final[str]

    @classmethod
    def from_result(cls, call_id: str, result: Json) -> Self:
        return cls(call_id, as_text(result))

    def __post_init__(self) -> None:
        self.wire = {"role": "tool", "tool_call_id": self.call_id, "content": self.text}


Message: TypeAlias = SystemMessage | UserMessage | AssistantMessage | ToolMessage


@dataclass(slots=True)
class OfferedTool(_Sendable):
    """A tool as it is described to a model."""

    name: Final[str]
    description: Final[str]
    parameters: Final[JsonObject]
    """The JSON Schema of its arguments."""

    def __post_init__(self) -> None:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        self.wire = {"type": "function", "function": function}


def to_wire(items: Iterable[Message | OfferedTool]) -> list[JsonObject]:
    return [item.wire for item in items]


def read_messages(wire: Iterable[JsonObject]) -> list[Message]:
    """Build messages from JSON that `to_wire` wrote."""
    return [_read_message(message) for message in wire]


def _read_message(wire: JsonObject) -> Message:
    match wire["role"]:
        case "user":
            return UserMessage(wire["content"])
        case "assistant":
            calls = [_read_call(call) for call in wire.get("tool_calls", ())]
            return AssistantMessage(wire["content"] or "", calls, _other_fields(wire, "role", "content", "tool_calls"))
        case "tool":
            return ToolMessage(wire["tool_call_id"], wire["content"])
        case "system":
            return SystemMessage(wire["content"])
    raise ValueError(f"A message cannot have the role `{wire['role']}`.")


def _read_call(wire: JsonObject) -> ToolCallPart:
    function = wire["function"]
    return ToolCallPart(
        wire["id"], function["name"], function["arguments"], _other_fields(wire, "id", "type", "function")
    )


def _other_fields(wire: JsonObject, *known: str) -> JsonObject:
    return {name: value for name, value in wire.items() if name not in known}
