"""The messages and tools that a model is sent, and their JSON.

The JSON is that of chat completions, which is also how histories and traces are stored. Only this module writes it or
builds messages from it. A message never changes, so its JSON is built once however often the history is sent: treat
`wire` as read-only.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias

from greenroom.core.jsons import Json, JsonObject, as_text


@dataclass(frozen=True)
class SystemMessage:
    text: str

    @cached_property
    def wire(self) -> JsonObject:
        return {"role": "system", "content": self.text}


@dataclass(frozen=True)
class UserMessage:
    text: str

    @cached_property
    def wire(self) -> JsonObject:
        return {"role": "user", "content": self.text}


@dataclass(frozen=True, slots=True)
class ToolCallPart:
    """A tool call in an assistant's message."""

    id: str
    name: str
    arguments: str
    """The arguments, as JSON text."""
    echo: JsonObject = field(default_factory=dict)
    """Fields that the provider put on this call and needs back."""

    @property
    def wire(self) -> JsonObject:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **self.echo}


@dataclass(frozen=True)
class AssistantMessage:
    text: str
    """Empty if the message only calls tools."""
    tool_calls: Sequence[ToolCallPart] = ()
    echo: JsonObject = field(default_factory=dict)
    """Fields that the provider put on this message and needs back, such as reasoning signatures."""

    @cached_property
    def wire(self) -> JsonObject:
        calls = {"tool_calls": [call.wire for call in self.tool_calls]} if self.tool_calls else {}
        return {"role": "assistant", "content": self.text or None, **calls, **self.echo}


@dataclass(frozen=True)
class ToolMessage:
    """The result of one tool call."""

    call_id: str
    text: str

    @classmethod
    def from_result(cls, call_id: str, result: Json) -> Self:
        return cls(call_id, as_text(result))

    @cached_property
    def wire(self) -> JsonObject:
        return {"role": "tool", "tool_call_id": self.call_id, "content": self.text}


Message: TypeAlias = SystemMessage | UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True)
class OfferedTool:
    """A tool as it is described to a model."""

    name: str
    description: str
    parameters: JsonObject
    """The JSON Schema of its arguments."""

    @cached_property
    def wire(self) -> JsonObject:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def to_wire(items: Iterable[Message | OfferedTool]) -> list[JsonObject]:
    return [item.wire for item in items]


def read_messages(wire: Iterable[JsonObject]) -> list[Message]:
    """Build messages from JSON that `to_wire` wrote."""
    return [_read_message(message) for message in wire]


def read_tools(wire: Iterable[JsonObject]) -> list[OfferedTool]:
    return [OfferedTool(**tool["function"]) for tool in wire]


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
