"""The leasing loop: take trials in batches, play each as a task, and keep their leases alive."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from greenroom.core.errors import CouldNotRun, NotFound
from greenroom.core.usage import NOTHING_SPENT
from greenroom.operations.progress import RUN_ENDED, changing
from greenroom.operations.services import Services
from greenroom.sandbox.trial import Trial, TrialResult
from greenroom.store import queue
from greenroom.store.database import UNREACHABLE
from greenroom.store.queue import Ending, Lease, OpenRun
from greenroom.store.signals import until
from greenroom.worker.reporter import Reporter
from greenroom.worker.shares import shares
from greenroom.worker.stages import Stages

POLL_SECONDS = 1.0
_log = structlog.get_logger()


@dataclass(slots=True)
class _Held:
    """A slot. It is held from the lease until the result is written, so results cannot pile up in memory."""

    company: int
    task: asyncio.Task[None]


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._held: dict[Lease, _Held] = {}
        self._playing = 0
        self._stages: dict[int, Stages] = {}
        self._reporter = Reporter(services, self._release)
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    async def work(self, stop: asyncio.Event) -> None:
        """Until `stop`. Trials that are still playing then go back to the queue."""
        with self._services.signals.listening(RUN_ENDED) as run_ended:
            async with asyncio.TaskGroup() as group:
                loops = [
                    group.create_task(self._repeat(self._lease, self._wake)),
                    group.create_task(self._repeat(self._tend, run_ended)),
                    group.create_task(self._reporter.report_forever()),
                ]
                await stop.wait()
                for task in loops:
                    task.cancel()
        await self._hand_back()

    async def _repeat(self, step: Callable[[], Awaitable[None]], prompt: asyncio.Event) -> None:
        while True:
            try:
                await step()
            except UNREACHABLE as error:
                _log.warning("postgres is unreachable", error=type(error).__name__)
            except Exception:
                _log.exception("a round of the worker's loop failed")
            await until(prompt, min(POLL_SECONDS, self._services.settings.lease_seconds / 4))

    async def _lease(self) -> None:
        db, settings = self._services.db, self._services.settings
        runs = await queue.open_runs(db)
        if idle_agents := {run.agent for run in runs} - {run.agent for run in runs if run.admitted}:
            for agent in idle_agents:
                await queue.admit_next(db, agent)
            runs = await queue.open_runs(db)
        self._stages = {run.id: self._stages[run.id] for run in runs if run.id in self._stages}
        holding = Counter(held.company for held in self._held.values())
        for run, count in shares(runs, holding, settings.worker_slots).items():
            stages = self._stages.setdefault(run.id, Stages(self._services, run))
            for lease in await queue.lease(db, run.id, count, settings.lease_seconds):
                self._start(run, stages, lease)

    def _start(self, run: OpenRun, stages: Stages, lease: Lease) -> None:
        self._held[lease] = _Held(run.company, asyncio.create_task(self._play(stages, lease)))
        self._playing += 1

    async def _play(self, stages: Stages, lease: Lease) -> None:
        trial, result = None, None
        try:
            trial = Trial(*await stages.for_trial(lease))
            result = await trial.play()
        except CouldNotRun as error:
            result = TrialResult("could_not_run", error.cause, error.detail, error.detail, lasting=error.lasting)
        except Exception as error:
            # Only loading uses Postgres. A trial that was given back for an error of its own would never end.
            if trial is None and isinstance(error, (NotFound, *UNREACHABLE)):
                return
            _log.exception("a trial could not be played", trial=lease.trial)
            reason = "Greenroom failed while playing this trial. The worker's log has the error."
            result = TrialResult("could_not_run", "platform", reason, reason, trial.usage if trial else NOTHING_SPENT)
        finally:
            self._finish(lease, result, trial)

    def _finish(self, lease: Lease, result: TrialResult | None, trial: Trial | None) -> None:
        if result is None:
            self._reporter.give_back(lease, trial.usage if trial else NOTHING_SPENT)
        else:
            self._reporter.ended(
                Ending(
                    *(lease, result.status, result.cause, result.title, result.reason),
                    *(result.usage, result.seconds, result.record, result.lasting),
                )
            )
        self._playing -= 1
        if not self._playing:
            self._reporter.hurry()

    def _release(self, leases: list[Lease]) -> None:
        for lease in leases:
            self._held.pop(lease, None)
        self.wake()

    async def _tend(self) -> None:
        """Renew this worker's leases, stop the trials that are no longer its own, and take back others' lapsed ones."""
        db = self._services.db
        if held := dict(self._held):
            kept = await queue.renew(db, list(held), self._services.settings.lease_seconds)
            for lease, slot in held.items():
                if (lease.trial, lease.attempt) not in kept:
                    slot.task.cancel()
        for run in await queue.runs_with_lapsed_leases(db):
            async with changing(self._services, run) as change:
                if change:
                    await change.reclaim()
        self.wake()

    async def _hand_back(self) -> None:
        await asyncio.sleep(0)  # A task that is cancelled before its first step never runs its clean-up.
        tasks = [slot.task for slot in self._held.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        try:
            while self._held:
                await self._reporter.flush()
        except UNREACHABLE:
            _log.warning("postgres is unreachable; this worker's leases will lapse")
        self._services.signals.wake_workers()
