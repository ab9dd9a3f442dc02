"""The turn being answered: its mocks, the calls made in it, and how a tool finds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from threading import RLock

from greenroom.adapter.protocol import Context, Sent
from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.paths import value_at
from greenroom.document.tests.mocks import Mock, ToolMocking, first_fitting


class ToolError(Exception):
    """A failure that the test asked for. Its message is the mock's `error`."""


class NotRun(Exception):
    """A tool was kept from running under test. Catching this does not save the trial."""


class Turn:
    def __init__(self, sent: Sent) -> None:
        self.context = sent.context()
        self.calls: list[JsonObject] = []
        self.retrieved: list[Json] | None = None
        self.spoiled: str | None = None
        """Why its record of calls cannot be trusted."""
        self.ended = False
        self._mocks = sent.mocks or []
        self._used = [0] * len(self._mocks)
        self._mocking = sent.tool_mocking or ToolMocking()
        self._lock = RLock()

    @property
    def met_unmocked(self) -> bool:
        return any(call.get("unmocked") for call in self.calls)

    def record(self, name: str, args: JsonObject) -> JsonObject:
        call = {"name": name, "args": args, "result": None, "mocked": False}
        self.calls.append(call)
        return call

    def add_retrieved(self, found: Json) -> None:
        passages = found if isinstance(found, list) else [] if found is None else [found]
        with self._lock:
            self.retrieved = [*(self.retrieved or ()), *passages]

    def mock_for(self, call: JsonObject, real_in_tests: bool) -> Mock | None:
        """None only where the tool may really run. Where it may not and no mock gives an output, this raises."""
        if not self.context.under_test:
            return None
        name = call["name"]
        is_mocked = self._mocking.mocks(name)
        if is_mocked and (number := self._take(name, call["args"])) is not None:
            mock = self._mocks[number]
            call.update(mocked=True, mock=number)
            if mock.error is not None:
                call["error"] = mock.error
                raise ToolError(mock.error)
            return mock
        fallback = self._mocking.fallback if is_mocked else "real"
        if fallback == "real" and real_in_tests:
            return None
        if fallback == "error":
            call["error"] = f"The tool `{name}` is not available."
            raise ToolError(call["error"])
        call["unmocked"] = True
        raise NotRun(f"The tool `{name}` needs a mock and has none.")

    def _take(self, name: str, args: JsonObject) -> int | None:
        with self._lock:
            try:
                number = first_fitting(
                    self._mocks, self._used, lambda mock: mock.answers_tool(name), partial(value_at, args)
                )
            except CouldNotRun as error:
                self.spoiled = str(error)
                raise NotRun(self.spoiled) from None
            if number is not None:
                self._used[number] += 1
            return number


class _Process:
    """What a call that has lost its turn is judged by."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.trials: set[Turn] = set()
        # Work that a test left behind can call a tool after the last trial has ended.
        self.last_was_test = False


_process = _Process()
_turn: ContextVar[Turn | None] = ContextVar("greenroom_turn", default=None)


@contextmanager
def answering(sent: Sent) -> Iterator[Turn]:
    turn = Turn(sent)
    with _process.lock:
        _process.last_was_test = turn.context.under_test
        if turn.context.under_test:
            _process.trials.add(turn)
    token = _turn.set(turn)
    try:
        yield turn
    finally:
        with _process.lock:
            turn.ended = True
            _process.trials.discard(turn)
        _turn.reset(token)


def recorded(name: str, args: JsonObject) -> tuple[Turn, JsonObject] | None:
    """The caller's turn and its record of this call, or None for a call that has nothing to do with Greenroom."""
    turn = _turn.get()
    with _process.lock:
        if turn and not turn.ended:
            return turn, turn.record(name, args)
        if not (_process.trials or _process.last_was_test or (turn and turn.context.under_test)):
            return None
        # An ended turn is no better than none: a long-lived worker keeps the context of the turn that started it.
        reason = (
            f"The tool `{name}` was called outside any turn while this process was playing tests, so it was not run. "
            "Call it before the reply is returned, and hand the context to threads: asyncio.to_thread, "
            "or contextvars.copy_context().run."
        )
        for trial in _process.trials:
            trial.spoiled = reason
    raise NotRun(reason)


def current() -> Context:
    """The clock, contact and variables of the message being answered."""
    if (turn := _turn.get()) is None:
        raise LookupError("current() works only while agent_app is answering, in a thread that has its context.")
    return turn.context
