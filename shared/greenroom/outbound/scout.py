"""Finding a wall, such as a bad key or no quota, with one call instead of a whole suite's."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from greenroom.outbound.failures import Failure

T = TypeVar("T")

HEAD_START_SECONDS = 0.25
PROVEN_HEAD_START_SECONDS = 0.05


class Scout:
    """One client's. A refusal comes back quickly, so a short head start finds it and costs a slow model little."""

    def __init__(self) -> None:
        self._all_clear: asyncio.Event | None = None
        self._wall: Failure | None = None

    async def let_one_go_first(self, key_is_proven: bool) -> None:
        if self._all_clear is None:
            self._all_clear = asyncio.Event()
            seconds = PROVEN_HEAD_START_SECONDS if key_is_proven else HEAD_START_SECONDS
            asyncio.get_running_loop().call_later(seconds, self._all_clear.set)
        else:
            await self._all_clear.wait()

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Once a call has met a failure that will not heal, later ones fail the same way without being sent."""
        if self._wall:
            raise replace(self._wall)
        try:
            return await attempt()
        except Failure as failure:
            if failure.kind == "lasting":
                self._wall = replace(failure)
            raise
        finally:
            if self._all_clear:
                self._all_clear.set()
