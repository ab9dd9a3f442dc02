"""The loop of work that is leased beside trials. Each errand is a task of its own, and ends within its lease."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Generic, TypeVar

import structlog

from greenroom.operations.base.services import Services
from greenroom.store.base.database import UNREACHABLE
from greenroom.store.base.signals import until

POLL_SECONDS = 1.0

Leased = TypeVar("Leased")


class LeasedJobs(ABC, Generic[Leased]):
    noun: str
    """What the log calls them."""
    queued: str
    """The signal that says there are more."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._held: list[Leased] = []

    @abstractmethod
    async def _lease(self) -> list[Leased]: ...

    @abstractmethod
    async def _run(self, leased: Leased) -> None:
        """It logs its own errors, and raises none."""

    @abstractmethod
    async def _hand_back(self) -> None: ...

    async def run_forever(self) -> None:
        """Once cancelled, it hands back what it held."""
        try:
            with self._services.signals.listening(self.queued) as wake:
                async with asyncio.TaskGroup() as group:
                    while True:
                        for leased in await self._try_leasing():
                            self._held.append(leased)
                            group.create_task(self._run_and_release(leased, wake))
                        await until(wake, POLL_SECONDS)
        finally:
            if self._held:
                with suppress(*UNREACHABLE):  # The leases lapse by themselves.
                    await self._hand_back()

    async def _try_leasing(self) -> list[Leased]:
        try:
            return await self._lease()
        except UNREACHABLE:
            pass  # The leasing loop of trials logs it.
        except Exception:
            structlog.get_logger().exception(f"{self.noun} could not be leased")
        return []

    async def _run_and_release(self, leased: Leased, wake: asyncio.Event) -> None:
        await self._run(leased)
        self._held.remove(leased)
        wake.set()
