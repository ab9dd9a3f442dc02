"""Shares the event loop among tasks. Slow work goes to a thread of its company's own, so it delays no other company."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_SMALL_BYTES = 32 * 1024

current_company: ContextVar[int | None] = ContextVar("current_company", default=None)
"""The company that the current task serves."""

# An executor's thread ends when nothing refers to the executor.
_threads: WeakValueDictionary[int | None, ThreadPoolExecutor] = WeakValueDictionary()


async def in_thread(work: Callable[[], T]) -> T:
    """Run work in the current company's thread. Cancelling drops it only if it has not begun."""
    thread = _threads.setdefault(current_company.get(), ThreadPoolExecutor(1, "company"))
    future = thread.submit(copy_context().run, work)
    future.add_done_callback(lambda _: thread)  # Refers to the executor for as long as the work lasts.
    return await asyncio.wrap_future(future)


async def offload(size: int, work: Callable[[], T]) -> T:
    """Do work on `size` bytes of someone's JSON. Large work goes to the company's own thread."""
    return work() if size <= _SMALL_BYTES else await in_thread(work)


class SharedLoad:
    """Lets one task load what many need, and then wakes all the others together.

    A lock alone would wake one in each round of the event loop, which on a busy worker takes hundreds of milliseconds.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._has_ended = asyncio.Event()

    async def run(self, load: Callable[[], Awaitable[None]], *, unless: Callable[[], object]) -> None:
        """Call `load` unless it is no longer needed. If it fails or is cancelled, each waiting task tries in turn."""
        if self._lock.locked():
            await self._has_ended.wait()
        if unless():
            return  # The tasks that waited end here, without queueing for the lock.
        async with self._lock:
            if not unless():
                self._has_ended.clear()
                try:
                    await load()
                finally:
                    self._has_ended.set()


yield_to_other_trials: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
"""Lets other tasks run between two stages of work, so each stage runs many times while in the processor's cache.

Code that has left the cache takes up to three times as long. A yield has a cost too, so measure before adding one.
"""
