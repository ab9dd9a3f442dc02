"""What Greenroom sends to a remote agent. Fields that a later Greenroom adds are passed over."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from greenroom.core.jsons import JsonObject
from greenroom.document.tests.mocks import Mock, ToolMocking


class SentMock(Mock):
    times: int | None = Field(None, ge=0)
    """The uses that earlier turns have left."""


@dataclass(frozen=True, slots=True)
class Context:
    """What an agent's code can know of the message that it is answering."""

    conversation_id: str | None
    now: datetime
    """The test's clock, or the real time in production."""
    contact: JsonObject
    variables: JsonObject
    under_test: bool


class Sent(BaseModel):
    conversation_id: str | None = None
    now: datetime
    contact: JsonObject | None = None
    variables: JsonObject | None = None
    mocks: list[SentMock] | None
    """Null in production. It has no default, so a request that lost it on the way cannot run tools for real."""
    tool_mocking: ToolMocking | None = None

    def context(self) -> Context:
        return Context(self.conversation_id, self.now, self.contact or {}, self.variables or {}, self.mocks is not None)


class Asked(BaseModel):
    messages: list[JsonObject]
    greenroom: Sent
