"""The loop that all of a worker's recurring work runs in: do a round, log a failure, and wait to be woken."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import structlog

from greenroom.store.base.database import UNREACHABLE
from greenroom.store.base.signals import wait_for_event

_log = structlog.get_logger()


@contextmanager
def logging_failures(work: str, **facts: object) -> Iterator[None]:
    """Log an error in place of raising it. An outage of Postgres gets a warning with no traceback."""
    try:
        yield
    except UNREACHABLE as error:
        _log.warning("postgres is unreachable", work=work, error=type(error).__name__, **facts)
    except Exception:
        _log.exception(f"{work} failed", **facts)


async def repeat_forever(
    work: str, step: Callable[[], Awaitable[None]], *, every: float, wake: asyncio.Event | None = None
) -> None:
    """Run `step` now, and again when `wake` is set or `every` seconds have passed. `work` names it in the log."""
    wake = wake or asyncio.Event()
    while True:
        with logging_failures(work):
            await step()
        await wait_for_event(wake, every)
