"""Provides the `tool` decorator, which records each call and, under test, answers it from the trial's mocks."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from typing import Any, TypeVar, cast, overload

from greenroom.adapter.conversion import arguments_as_json, convert_to_return_type, to_json
from greenroom.adapter.turns import record_call

F = TypeVar("F", bound=Callable[..., Any])

decorated_tools: set[str] = set()
"""The tools whose calls this process reports. Greenroom passes no check on any other."""

_DEF = re.compile(r"\s*(async\s+)?def\s")


@dataclass(slots=True)
class _Outcome:
    """Whether the tool's own code should run, and the value that the call returns."""

    is_real: bool = True
    value: Any = None


@dataclass(frozen=True, slots=True)
class _Tool:
    """A decorated function and the options that it was decorated with."""

    function: Callable[..., Any]
    name: str
    retrieval: bool
    real_in_tests: bool
    ignore: Collection[str]

    @contextmanager
    def intercept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[_Outcome]:
        """Record a call and look for its mock. If the outcome is real, the block runs the tool and sets `value`."""
        given = arguments_as_json(inspect.signature(self.function).bind_partial(*args, **kwargs), self.ignore)
        if (found := record_call(self.name, given)) is None:
            yield _Outcome()
            return
        turn, call = found
        mock = turn.mock_for(call, self.real_in_tests)
        outcome = _Outcome(False, convert_to_return_type(self.function, mock.output)) if mock else _Outcome()
        try:
            yield outcome
        except BaseException as error:
            call["error"] = describe_error(error) if turn.context.under_test else "The tool failed."
            raise
        call["result"] = mock.output if mock else to_json(outcome.value)
        if self.retrieval:
            turn.add_retrieved(call["result"])


def describe_error(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_error, error.exceptions))
    return f"{type(error).__name__}: {error}"


def _is_above_a_registration(function: Callable[..., Any]) -> bool:
    """Return whether `@tool` is above a decorator that returned the function unchanged, as `@agent.tool` does.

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


def _wrap(tool: _Tool) -> Callable[..., Any]:
    @wraps(tool.function)
    def sync_wrapper(*args: Any, **kwargs: Any) -> Any:
        with tool.intercept(args, kwargs) as outcome:
            if outcome.is_real:
                outcome.value = tool.function(*args, **kwargs)
            return outcome.value

    @wraps(tool.function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        with tool.intercept(args, kwargs) as outcome:
            if outcome.is_real:
                outcome.value = await tool.function(*args, **kwargs)
            return outcome.value

    return async_wrapper if inspect.iscoroutinefunction(tool.function) else sync_wrapper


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
    """Record a tool's calls, and mock them in tests. Put it directly above `def`, below the framework's decorator.

    `name` is what tests call it. With `retrieval`, what it returns is also reported as retrieved passages. With
    `real_in_tests`, it runs in a test whose `tool_mocking` asks for that. Arguments in `ignore` are not recorded.
    """

    def decorate(function: F) -> F:
        is_function = inspect.isroutine(function) and not isinstance(function, staticmethod | classmethod)
        if not is_function or _is_above_a_registration(function):
            raise TypeError("Put Greenroom's @tool directly above `def`, below the framework's own decorator.")
        ignored = {ignore} if isinstance(ignore, str) else set(ignore)
        definition = _Tool(function, name or function.__name__, retrieval, real_in_tests, ignored)
        decorated_tools.add(definition.name)
        return cast(F, _wrap(definition))

    return decorate if function is None else decorate(function)
