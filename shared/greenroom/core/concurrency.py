"""Runs slow work off the event loop. Each company has one thread, so its work never delays another company's."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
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


def yield_to_other_trials() -> Awaitable[None]:
    """Let other tasks run between two stages of work, so each stage runs many times while in the processor's cache."""
    return asyncio.sleep(0)
