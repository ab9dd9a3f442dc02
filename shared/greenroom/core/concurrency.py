"""Slow work, off the event loop. Each company has one thread, so its work queues behind its own and no other's."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_SMALL_BYTES = 32 * 1024

current_company: ContextVar[int | None] = ContextVar("working_for", default=None)
"""The company that the current task serves."""

# An executor's thread ends when nothing refers to the executor.
_threads: WeakValueDictionary[int | None, ThreadPoolExecutor] = WeakValueDictionary()


async def in_thread(work: Callable[[], T]) -> T:
    """Cancelling drops work that has not begun. Work that has begun keeps the company's thread until it ends."""
    thread = _threads.setdefault(current_company.get(), ThreadPoolExecutor(1, "company"))
    future = thread.submit(copy_context().run, work)
    future.add_done_callback(lambda _: thread)  # Refers to the executor for as long as the work lasts.
    return await asyncio.wrap_future(future)


async def offload(size: int, work: Callable[[], T]) -> T:
    """Do work on `size` bytes of someone's JSON. Large work goes to the company's own thread."""
    return work() if size <= _SMALL_BYTES else await in_thread(work)


def yield_to_other_trials() -> Awaitable[None]:
    """Await it between two stages of work. Every ready task then does the first before any does the second, so each
    stage's code runs many times while it is in the processor's cache."""
    return asyncio.sleep(0)
