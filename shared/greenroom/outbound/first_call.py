"""Finds a lasting failure, such as a bad key or no quota, with one call instead of a whole suite's."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import cycle
from typing import TypeVar

from greenroom.outbound.failures import Failure

T = TypeVar("T")

HEAD_START_SECONDS = 0.25
PROVEN_HEAD_START_SECONDS = 0.02
_SPACING_SECONDS = 0.0005
"""About what a process spends between one answer and the next request."""
_PLACES = 200


class FirstCallCheck:
    """Gives one client's first call a head start.

    A refusal comes back quickly, so a short head start finds it and costs a slow model little.
    """

    def __init__(self) -> None:
        self._all_clear: asyncio.Event | None = None
        self._lasting_failure: Failure | None = None
        self._has_result = False
        self._places = cycle(range(_PLACES))

    async def let_one_go_first(self, key_is_proven: bool) -> None:
        if self._all_clear is None:
            self._all_clear = asyncio.Event()
            seconds = PROVEN_HEAD_START_SECONDS if key_is_proven else HEAD_START_SECONDS
            asyncio.get_running_loop().call_later(seconds, self._all_clear.set)
        elif not self._all_clear.is_set():
            await self._all_clear.wait()
            if not self._has_result:
                # Calls that leave together for a slow model come back together, and queue here at every turn.
                await asyncio.sleep(next(self._places) * _SPACING_SECONDS)

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make the call. Once one has met a lasting failure, later ones fail the same way without being sent."""
        if self._lasting_failure:
            raise replace(self._lasting_failure)
        try:
            return await attempt()
        except Failure as failure:
            if failure.kind == "lasting":
                self._lasting_failure = replace(failure)
            raise
        finally:
            self._has_result = True
            if self._all_clear:
                self._all_clear.set()
