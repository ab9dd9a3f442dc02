"""The messages and tools that a model is sent, and their JSON.

The JSON is that of chat completions. A stored history adds each message's note or origin, under `greenroom`. Only this
module writes that JSON or builds messages from it.
A message never changes, so its JSON is built once however often the history is sent.
The fields are `Final` rather than the classes frozen, which would triple the cost of making one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import ClassVar, Final, Self, TypeAlias

from greenroom.core.jsons import Json, JsonObject, as_text
from greenroom.core.notes import Note


@dataclass(slots=True)
class _Sendable:
    wire: JsonObject = field(init=False, repr=False, compare=False)
    """The message as it is sent, in chat completions JSON. It must not be changed."""


@dataclass(slots=True)
class SystemMessage(_Sendable):
    text: Final[str]
    # Only users' and tools' messages have notes. The others have these names too, so that any message can be asked.
    note: ClassVar[None] = None
    with_note_written: ClassVar[None] = None

    def __post_init__(self) -> None:
        self.wire = {"role": "system", "content": self.text}


@dataclass(slots=True)
class UserMessage(_Sendable):
    text: Final[str]
    note: Final[Note | None] = None
    """It is no part of `text` or `wire`. The turn loop sends a copy of the message, with the note written into it."""
    with_note_written: "UserMessage | None" = field(default=None, init=False, repr=False, compare=False)
    """That copy, once it has been made."""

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


@dataclass(frozen=True, slots=True)
class EchoOrigin:
    """Where the echo of a message and of its calls came from. It is stored, and never sent."""

    model: str
    prefix: str | None
    """A digest of the request that the message answered, if the echo is valid only after that very request."""


@dataclass(slots=True)
class AssistantMessage(_Sendable):
    text: Final[str]
    """Empty if the message only calls tools."""
    tool_calls: Final[Sequence[ToolCallPart]] = ()
    echo: Final[JsonObject] = field(default_factory=dict)
    """Fields that the provider put on this message and needs back, such as reasoning signatures."""
    origin: Final[EchoOrigin | None] = None
    note: ClassVar[None] = None
    with_note_written: ClassVar[None] = None

    @property
    def has_echo(self) -> bool:
        return bool(self.echo or (self.tool_calls and any(call.echo for call in self.tool_calls)))

    def __post_init__(self) -> None:
        self.wire = {"role": "assistant", "content": self.text or None}
        if self.tool_calls:
            self.wire["tool_calls"] = [call.wire for call in self.tool_calls]
        self.wire |= self.echo


@dataclass(slots=True)
class ToolMessage(_Sendable):
    """The result of one tool call."""

    call_id: Final[str]
    text: Final[str]
    note: Final[Note | None] = None
    """As on a user's message. A result has one only where the time or the contact changed while a caller's tool ran."""
    with_note_written: "ToolMessage | None" = field(default=None, init=False, repr=False, compare=False)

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


def to_stored(messages: Iterable[Message]) -> list[JsonObject]:
    """Return the JSON in which a history is stored."""
    return [_stored_message(message) for message in messages]


def _stored_message(message: Message) -> JsonObject:
    if isinstance(message, SystemMessage):
        return message.wire
    own = message.origin if isinstance(message, AssistantMessage) else message.note
    return message.wire | {"greenroom": asdict(own)} if own else message.wire


def read_messages(stored: Iterable[JsonObject]) -> list[Message]:
    """Build messages from JSON that `to_stored` or `to_wire` wrote."""
    return [_read_message(message) for message in stored]


def _read_message(wire: JsonObject) -> Message:
    own = wire.get("greenroom")
    match wire["role"]:
        case "user":
            return UserMessage(wire["content"], Note(**own) if own else None)
        case "assistant":
            calls = [_read_call(call) for call in wire.get("tool_calls", ())]
            echo = _other_fields(wire, "role", "content", "tool_calls", "greenroom")
            return AssistantMessage(wire["content"] or "", calls, echo, EchoOrigin(**own) if own else None)
        case "tool":
            return ToolMessage(wire["tool_call_id"], wire["content"], Note(**own) if own else None)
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
