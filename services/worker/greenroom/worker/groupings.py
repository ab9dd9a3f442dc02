"""Leases and runs the jobs in which the judge groups a finished run's failures. They take no trial's slot."""

from weakref import WeakValueDictionary

import structlog

from greenroom.core.errors import CouldNotRun, NotFound, OutOfBudget
from greenroom.core.transcript import Exchange
from greenroom.core.usage import NOTHING_SPENT
from greenroom.operations.base.services import Services
from greenroom.operations.runs.progress import GROUPING_QUEUED, MOST_LOST_LEASES, end_grouping
from greenroom.store.runs import groupings
from greenroom.store.runs.groupings import LeasedGrouping
from greenroom.worker.leased_jobs import LeasedJobs
from greenroom.worker.loops import logging_failures
from greenroom.worker.titling import ANSWER_SECONDS, ask_for_titles
from greenroom.worker.trial_contexts import TrialContexts

LEASE_SECONDS = ANSWER_SECONDS + 10
"""The lease outlasts any attempt, so it needs no renewing."""
MOST_AT_ONCE = 64
MOST_AT_ONCE_FOR_A_COMPANY = 8

_log = structlog.get_logger()


class Groupings(LeasedJobs[LeasedGrouping]):
    noun, queued = "groupings", GROUPING_QUEUED

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._contexts: WeakValueDictionary[int, TrialContexts] = WeakValueDictionary()

    async def _lease(self) -> list[LeasedGrouping]:
        free = MOST_AT_ONCE - len(self._held)
        return await groupings.lease(self._services.db, free, MOST_AT_ONCE_FOR_A_COMPANY, LEASE_SECONDS)

    async def _hand_back(self) -> None:
        await groupings.hand_back(self._services.db, [each.lease for each in self._held])

    async def _run(self, leased: LeasedGrouping) -> None:
        lease = leased.lease
        exchanges: list[Exchange] = []
        with logging_failures("grouping failures", run=leased.run.id):
            titles = await self._titles(leased, exchanges) if lease.attempt <= MOST_LOST_LEASES else {}
            await end_grouping(self._services, lease, titles, sum((each.usage for each in exchanges), NOTHING_SPENT))

    async def _titles(self, leased: LeasedGrouping, exchanges: list[Exchange]) -> dict[int, str]:
        """Return a title for each trial, or nothing if the judge gave no usable answer."""
        contexts = self._contexts.setdefault(leased.run.id, TrialContexts(self._services, leased.run))
        try:
            trial_context, _ = await contexts.for_trial(leased.lease)
            reasons = await groupings.judged_failures(self._services.db, leased.lease.trial)
            return await ask_for_titles(trial_context, reasons, exchanges)
        except (CouldNotRun, NotFound, OutOfBudget) as error:
            _log.info("failures could not be grouped", run=leased.run.id, cause=error.facts.get("cause", error.code))
            return {}
