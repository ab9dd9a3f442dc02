"""A timeout for the blocks that run with every model call, where `asyncio.timeout` costs too much CPU.

`asyncio.timeout` makes and cancels a timer for each block. Here all of a loop's blocks share one timer.
"""

import asyncio
import math
import threading
from contextvars import Context


class _SharedTimer:
    """Cancels the task of each block that is still open at its deadline."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.deadlines: dict[Timeout, float] = {}
        """The open blocks that have not expired."""
        self._due = math.inf
        self._handle: asyncio.TimerHandle | None = None

    def add(self, block: "Timeout", seconds: float) -> None:
        self.deadlines[block] = deadline = self.loop.time() + seconds
        if deadline < self._due:
            self._set(deadline)

    def _set(self, due: float) -> None:
        if self._handle:
            self._handle.cancel()
        # The empty context keeps the timer from holding on to the values of the task that happened to set it.
        self._due, self._handle = due, self.loop.call_at(due, self._ring, context=Context())

    def _ring(self) -> None:
        # A loop may ring a timer a moment early. The block that it was set for is due all the same.
        now, self._due = max(self.loop.time(), self._due), math.inf
        for block in [block for block, deadline in self.deadlines.items() if deadline <= now]:
            del self.deadlines[block]
            block.task.cancel()
        if self.deadlines:
            self._set(min(self.deadlines.values()))


class _ThisThread(threading.local):
    timer: _SharedTimer | None = None


_this_thread = _ThisThread()


class Timeout:
    """`with Timeout(seconds):` cancels a block that is still waiting after that long, and raises TimeoutError."""

    __slots__ = ("_cancelling", "_seconds", "_timer", "task")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def __enter__(self) -> None:
        timer = _this_thread.timer
        if timer is None or not timer.loop.is_running():
            timer = _this_thread.timer = _SharedTimer(asyncio.get_running_loop())
        task = asyncio.current_task(timer.loop)
        assert task
        self.task, self._cancelling, self._timer = task, task.cancelling(), timer
        timer.add(self, self._seconds)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        has_expired = self._timer.deadlines.pop(self, None) is None
        # If anyone else has cancelled the task too, it stays cancelled.
        if has_expired and self.task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError from error
