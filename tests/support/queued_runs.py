"""Lets a test lease and report a run's trials in place of a worker."""

from greenroom.core.usage import Usage
from greenroom.operations.results import run_results
from greenroom.operations.runs.progress import change_run
from greenroom.store.runs import queue

LAPSED, LONG = -1, 600


class Queued:
    def __init__(self, caller, run):
        self.caller, self.run, self.db = caller, run, caller.services.db

    async def lease(self, most=1, seconds=LONG):
        return await queue.lease(self.db, self.run.id, most, seconds)

    async def report(self, leases, status):
        async with change_run(self.caller.services, self.run.id) as change:
            usage = Usage(10, 5, 5, 0.0, False)
            await change.end_trials(
                [queue.TrialEnding(lease, status, None, None, None, usage, 0, None) for lease in leases]
            )

    async def reclaim(self):
        async with change_run(self.caller.services, self.run.id) as change:
            await change.reclaim()

    async def shown(self, wait=0):
        return await run_results.get_run(self.caller, self.run.public_id, wait)
