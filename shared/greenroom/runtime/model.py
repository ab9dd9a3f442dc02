"""What the turn loop needs of a model. Chat completions is the one message format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from greenroom.core.jsons import JsonObject
from greenroom.core.usage import Usage


@dataclass(frozen=True, slots=True)
class ModelRequest:
    messages: Sequence[JsonObject]
    tools: Sequence[JsonObject]
    seconds: float
    """How long the answer may take. Waiting for a slot or between retries does not count."""
    response_schema: JsonObject | None = None
    """A JSON Schema for the answer's text. Not every provider holds the model to it, so validate what comes."""
    if_interrupted: tuple[Callable[[Usage], None], ...] = ()
    """Each is told what the call had spent, if it is cancelled."""

    def telling(self, listener: Callable[[Usage], None]) -> "ModelRequest":
        return replace(self, if_interrupted=(*self.if_interrupted, listener))


@dataclass(frozen=True, slots=True)
class RequestedCall:
    id: str
    """As the provider gave it: it may be empty, or repeat."""
    name: str
    arguments: str
    """Text that should be JSON but may be anything. Empty where the provider sent none."""
    echo: JsonObject
    """Provider fields that must go back on this call."""


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    calls: Sequence[RequestedCall]
    finish: Literal["stop", "length", "content_filter"]
    echo: JsonObject
    """Provider fields that must go back on this message, such as reasoning signatures."""
    usage: Usage
    """Includes answers that were billed but could not be used."""
    seconds: float


class Model(Protocol):
    async def complete(self, request: ModelRequest) -> Completion:
        """The model's answer, or CouldNotRun. A provider's fault is never returned as an answer."""
