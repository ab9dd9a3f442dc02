"""The `tool` decorator: it records each call and, under test, answers it from the trial's mocks."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from typing import Any, TypeVar, cast, overload

from greenroom.adapter.signatures import arguments_of, as_json, as_returned_by
from greenroom.adapter.turns import recorded

F = TypeVar("F", bound=Callable[..., Any])

decorated: set[str] = set()
"""The tools whose calls this process reports. Greenroom passes no check on any other."""

_DEF = re.compile(r"\s*(async\s+)?def\s")


@dataclass(slots=True)
class _Outcome:
    is_real: bool = True
    value: Any = None


@dataclass(frozen=True, slots=True)
class _Tool:
    function: Callable[..., Any]
    name: str
    retrieval: bool
    real_in_tests: bool
    ignore: Collection[str]

    @contextmanager
    def called(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Outcome]:
        """The block runs the body and sets `value`, if the outcome is real."""
        given = arguments_of(inspect.signature(self.function).bind_partial(*args, **kwargs), self.ignore)
        if (found := recorded(self.name, given)) is None:
            yield _Outcome()
            return
        turn, call = found
        mock = turn.mock_for(call, self.real_in_tests)
        outcome = _Outcome(False, as_returned_by(self.function, mock.output)) if mock else _Outcome()
        try:
            yield outcome
        except BaseException as error:
            call["error"] = described(error) if turn.context.under_test else "The tool failed."
            raise
        call["result"] = mock.output if mock else as_json(outcome.value)
        if self.retrieval:
            turn.add_retrieved(call["result"])


def described(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(described, error.exceptions))
    return f"{type(error).__name__}: {error}"


def _is_above_a_registration(function: Callable[..., Any]) -> bool:
    """Whether `@tool` stands above a decorator that handed the function back as it was, as `@agent.tool` does.

    The framework would then hold the bare function, and run it unseen in a test that passes.
    """
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return False
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    if frame is None or frame.f_code.co_filename != function.__code__.co_filename:
        return False
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        return False
    decorators = list(takewhile(lambda line: not _DEF.match(line), lines))
    own = frame.f_lineno - first
    return own >= 0 and any(line.lstrip().startswith("@") for line in decorators[own + 1 :])


def _wrapped(tool: _Tool) -> Callable[..., Any]:
    @wraps(tool.function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        with tool.called(args, kwargs) as outcome:
            if outcome.is_real:
                outcome.value = tool.function(*args, **kwargs)
            return outcome.value

    @wraps(tool.function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with tool.called(args, kwargs) as outcome:
            if outcome.is_real:
                outcome.value = await tool.function(*args, **kwargs)
            return outcome.value

    return awaited if inspect.iscoroutinefunction(tool.function) else plain


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, name: str | None = None, retrieval: bool = False, real_in_tests: bool = False, ignore: Collection[str] = ()
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    retrieval: bool = False,
    real_in_tests: bool = False,
    ignore: Collection[str] = (),
) -> F | Callable[[F], F]:
    """Put it directly above `def`, below the framework's own decorator.

    `name` is what tests call it. With `retrieval`, what it returns is also reported as retrieved passages. With
    `real_in_tests`, it runs in a test whose `tool_mocking` asks for that. Arguments in `ignore` are not recorded.
    """

    def decorate(function: F) -> F:
        is_function = inspect.isroutine(function) and not isinstance(function, staticmethod | classmethod)
        if not is_function or _is_above_a_registration(function):
            raise TypeError("Put Greenroom's @tool directly above `def`, below the framework's own decorator.")
        left_out = {ignore} if isinstance(ignore, str) else set(ignore)
        made = _Tool(function, name or function.__name__, retrieval, real_in_tests, left_out)
        decorated.add(made.name)
        return cast(F, _wrapped(made))

    return decorate if function is None else decorate(function)
