"""Having the judge group the judged failures of runs that have ended. It takes none of the slots of trials."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

import structlog

from greenroom.core.errors import CouldNotRun, NotFound, OutOfBudget
from greenroom.core.transcript import Exchange
from greenroom.core.usage import NOTHING_SPENT
from greenroom.operations.progress import GROUPING_QUEUED, MOST_LOST_LEASES, end_grouping
from greenroom.operations.services import Services
from greenroom.store import groupings
from greenroom.store.database import UNREACHABLE
from greenroom.store.groupings import LeasedGrouping
from greenroom.store.queue import Lease
from greenroom.store.signals import until
from greenroom.worker.stages import Stages
from greenroom.worker.titling import ANSWER_SECONDS, ask_for_titles

POLL_SECONDS = 1.0
LEASE_SECONDS = ANSWER_SECONDS + 10
"""It outlasts any attempt, so it needs no renewing."""
MOST_AT_ONCE = 64
MOST_AT_ONCE_FOR_A_COMPANY = 8

_log = structlog.get_logger()


class Groupings:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._held: set[Lease] = set()
        self._stages: WeakValueDictionary[int, Stages] = WeakValueDictionary()

    async def group_forever(self) -> None:
        """Once cancelled, it hands back what it held."""
        try:
            with self._services.signals.listening(GROUPING_QUEUED) as wake:
                async with asyncio.TaskGroup() as group:
                    while True:
                        for leased in await self._lease():
                            self._held.add(leased.lease)
                            group.create_task(self._group(leased, wake))
                        await until(wake, POLL_SECONDS)
        finally:
            if self._held:
                with suppress(*UNREACHABLE):  # The leases lapse by themselves.
                    await groupings.hand_back(self._services.db, list(self._held))

    async def _lease(self) -> list[LeasedGrouping]:
        free = MOST_AT_ONCE - len(self._held)
        try:
            return await groupings.lease(self._services.db, free, MOST_AT_ONCE_FOR_A_COMPANY, LEASE_SECONDS)
        except UNREACHABLE:
            pass  # The leasing loop of trials logs it.
        except Exception:
            _log.exception("groupings could not be leased")
        return []

    async def _group(self, leased: LeasedGrouping, wake: asyncio.Event) -> None:
        lease = leased.lease
        exchanges: list[Exchange] = []
        try:
            titles = await self._titles(leased, exchanges) if lease.attempt <= MOST_LOST_LEASES else {}
            await end_grouping(self._services, lease, titles, sum((each.usage for each in exchanges), NOTHING_SPENT))
        except UNREACHABLE:
            _log.warning("postgres is unreachable; a grouping will be tried again", run=leased.run.id)
        except Exception:
            _log.exception("a grouping will be tried again", run=leased.run.id)
        self._held.remove(lease)
        wake.set()

    async def _titles(self, leased: LeasedGrouping, exchanges: list[Exchange]) -> dict[int, str]:
        """Empty if the judge gave nothing usable."""
        stages = self._stages.setdefault(leased.run.id, Stages(self._services, leased.run))
        try:
            stage, _ = await stages.for_trial(leased.lease)
            reasons = await groupings.judged_failures(self._services.db, leased.lease.trial)
            return await ask_for_titles(stage, reasons, exchanges)
        except (CouldNotRun, NotFound, OutOfBudget) as error:
            _log.info("failures could not be grouped", run=leased.run.id, cause=error.facts.get("cause", error.code))
            return {}
