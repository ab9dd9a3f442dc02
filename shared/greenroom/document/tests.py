"""The suite part of a document: its tests."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from greenroom.core import limits
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.base import Label, Moment, Strict, Text
from greenroom.document.checks import Expect
from greenroom.document.mocks import Mock, ToolMocking
from greenroom.document.tools import ToolName

_TYPES_NOT_BUILT = ("next_reply", "tool_call", "simulation")


class TestContact(Strict):
    id: Label = "test-contact"
    name: str | None = None
    attributes: JsonObject = Field(default_factory=dict)


class PastCall(Strict):
    name: ToolName
    args: JsonObject = Field(default_factory=dict)
    result: Json = None


class PastMessage(Strict):
    role: Literal["user", "agent"]
    text: str = ""
    tool_calls: list[PastCall] = Field(default_factory=list)
    """Made, and answered, before the text was written."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.role == "user" and self.tool_calls:
            raise ValueError("Only the agent calls tools")
        if not self.text.strip() and not self.tool_calls:
            raise ValueError("A message needs `text` or `tool_calls`")
        return self


class ScriptTurn(Strict):
    description: str | None = None
    user: Text | None = None
    tap: Text | None = None
    """The label or id of an option of the last menu."""
    expect: Expect | None = None
    expect_soft: Expect | None = None
    """Reported, and never part of a verdict."""

    @model_validator(mode="after")
    def _one_move(self) -> Self:
        if (self.user is None) == (self.tap is None):
            raise ValueError("A turn has either `user` or `tap`")
        return self


Place = tuple[str | int, ...]


class BaseTest(Strict):
    name: Label
    folder: Label | None = None
    description: str | None = None
    repeat: int = Field(1, ge=1, le=limits.REPEATS)
    min_pass_rate: float = Field(1, gt=0, le=1)
    clock: Moment | None = None
    contact: TestContact = TestContact()
    variables: JsonObject = Field(default_factory=dict)
    environment: str | None = None
    history: list[PastMessage] = Field(default_factory=list)
    mocks: list[Mock] = Field(default_factory=list)
    tool_mocking: ToolMocking = ToolMocking()


class Script(BaseTest):
    type: Literal["script"] = "script"
    turns: list[ScriptTurn] = Field(min_length=1, max_length=limits.TURNS)

    @model_validator(mode="before")
    @classmethod
    def _is_built(cls, test: Json) -> Json:
        """One fault, at `type`, rather than one for each field that a script lacks."""
        if isinstance(test, dict) and (kind := test.get("type")) in _TYPES_NOT_BUILT:
            error = PydanticCustomError("not_built", "Tests of the type `{kind}` are not supported yet", {"kind": kind})
            raise ValidationError.from_exception_data("Test", [InitErrorDetails(type=error, loc=("type",), input=kind)])
        return test

    def expectations(self) -> Iterator[tuple[Place, Expect]]:
        for number, turn in enumerate(self.turns):
            if turn.expect:
                yield ("turns", number, "expect"), turn.expect
            if turn.expect_soft:
                yield ("turns", number, "expect_soft"), turn.expect_soft


Test = Script


class Suite(Strict):
    not_built: ClassVar = ("evaluations", "datasets", "gate")

    tests: list[Test] = Field(default_factory=list, max_length=limits.TESTS)
