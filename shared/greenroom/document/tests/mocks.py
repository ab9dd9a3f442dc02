"""Mocks: a test's answers for the steps and tools that would reach the world."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from greenroom.core.jsons import Json
from greenroom.document.agent.actions import HTTP, ActionName, Headers
from greenroom.document.base.strict import Strict, Text
from greenroom.document.checks.matchers import AnyMatcher, Matcher, mismatched_paths


class MockedResponse(Strict):
    status: int = Field(200, ge=200, le=599)
    headers: Headers = Field(default_factory=dict)
    data: Json = None


def _needs_no_judge(matcher: Matcher) -> Matcher:
    if matcher.judge:
        raise ValueError("A mock's `when` takes no `judge`. Use `equals`, `regex` or `present`")
    return matcher


class Mock(Strict):
    description: str | None = None
    action: ActionName | None = None
    tool: str | None = None
    step: str | None = None
    """A step's id."""
    when: dict[str, Annotated[AnyMatcher, AfterValidator(_needs_no_judge)]] = Field(default_factory=dict)
    times: int | None = Field(None, ge=1)
    output: Json = None
    error: Text | None = None
    """A failure to play, such as a timeout. The model is told of it."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.action is None and self.tool is None:
            raise ValueError("A mock needs `action`, to answer a step, or `tool`, to answer a whole tool")
        if ("output" in self.model_fields_set) == (self.error is not None):
            raise ValueError("A mock has either `output` or `error`")
        if self.action == HTTP and (objection := self.objection_as_response()):
            raise ValueError(objection)
        return self

    @property
    def answers_whole_tool(self) -> bool:
        return self.action is None and self.step is None

    def answers_tool(self, tool: str) -> bool:
        return self.answers_whole_tool and self.tool == tool

    def covers(self, tool: str, step: str | None, action: str) -> bool:
        """Return whether the mock is meant for this step, without looking at `when`."""
        named = self.action in (None, action) and self.tool in (None, tool) and self.step in (None, step)
        return named and not self.answers_whole_tool

    def objection_as_response(self) -> str | None:
        try:
            MockedResponse.model_validate({} if self.error else self.output)
        except ValidationError:
            return 'The `output` of an HTTP step is {"status": 200 to 599, "headers": {...}, "data": the body}.'
        return None


def first_fitting(
    mocks: Sequence[Mock], used: Sequence[int], is_for: Callable[[Mock], bool], look_up: Callable[[str], Json]
) -> int | None:
    """Return the index of the first mock that is meant for the call, fits its input and is not used up."""
    for number, mock in enumerate(mocks):
        if used[number] != mock.times and is_for(mock) and not mismatched_paths(mock.when, look_up):
            return number
    return None


class ToolMocking(Strict):
    strategy: Literal["all", "selected", "none"] = "all"
    """Which tools the mocks answer for. Any other is called for real if it has `real_in_tests`, or fails the trial."""
    tools: list[str] = Field(default_factory=list)
    fallback: Literal["fail", "error", "real"] = "fail"
    """What happens when no mock fits a mocked tool."""

    @model_validator(mode="after")
    def _tools_if_selected(self) -> Self:
        if (self.strategy == "selected") != bool(self.tools):
            raise ValueError("`tools` goes with the strategy `selected`, and that strategy needs it")
        return self

    def mocks(self, tool: str) -> bool:
        return self.strategy == "all" or tool in self.tools
