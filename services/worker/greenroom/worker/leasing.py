"""The worker leases trials in batches, plays each as a task, and keeps their leases alive."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic

import structlog

from greenroom.core.concurrency import yield_to_other_trials
from greenroom.core.errors import CouldNotRun, NotFound
from greenroom.core.usage import NOTHING_SPENT
from greenroom.operations.base.services import Services
from greenroom.operations.runs.maintenance import stop_open_runs
from greenroom.operations.runs.progress import RUN_ENDED, change_run
from greenroom.outbound.rate_limiter import retry_listener
from greenroom.sandbox.trial import Trial, TrialResult
from greenroom.store.base import trial_ids
from greenroom.store.base.database import UNREACHABLE, end_frozen_transactions
from greenroom.store.base.signals import TRIALS_QUEUED
from greenroom.store.runs import queue, waits
from greenroom.store.runs.queue import Lease, OpenRun, TrialEnding
from greenroom.store.runs.recordings import NewRecording
from greenroom.worker.loops import repeat_forever
from greenroom.worker.observability import traced_trial, trials_with
from greenroom.worker.reporter import Reporter
from greenroom.worker.reuse import LeaseBatch, TrialRecording, seal_new_answers
from greenroom.worker.shares import shares
from greenroom.worker.trial_contexts import TrialContexts

POLL_SECONDS = 1.0
_LAST_WRITE_SECONDS = 5
_WAIT_SHOWN_SECONDS = 5
"""How long the reason for a wait is still shown after the wait should have ended."""
_log = structlog.get_logger()


@dataclass(slots=True)
class _Slot:
    """One trial's place on the worker. It is held until the result is written, so results cannot pile up in memory."""

    run: OpenRun
    task: asyncio.Task[None]

    @property
    def playing(self) -> bool:
        return not (self.task.done() or self.task.cancelling())


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._held: dict[Lease, _Slot] = {}
        self._playing = 0
        self._contexts: dict[int, TrialContexts] = {}
        self._waits: dict[int, tuple[str, float]] = {}
        self._reporter = Reporter(services, self._release)
        self._wake = asyncio.Event()
        self._leasing = asyncio.Lock()
        self._released = asyncio.Event()
        self._poll_seconds = min(POLL_SECONDS, services.settings.lease_seconds / 4)
        self._connected_since = self._last_connected = monotonic()

    def wake(self) -> None:
        """Wake every worker, since arq hands its job to only one."""
        self._services.signals.announce(TRIALS_QUEUED)

    async def work(self, stop: asyncio.Event) -> None:
        """Play trials until `stop` is set. They then have `drain_seconds` to end, and the rest go back to the queue."""
        signals = self._services.signals
        with signals.listening(RUN_ENDED) as run_ended, signals.listening(TRIALS_QUEUED) as self._wake:
            async with asyncio.TaskGroup() as group:
                repeat = partial(repeat_forever, every=self._poll_seconds)
                loops = [
                    group.create_task(repeat("leasing trials", lambda: self._lease(stop), wake=self._wake)),
                    group.create_task(repeat("renewing leases", self._maintain_leases, wake=run_ended)),
                    group.create_task(self._reporter.report_forever()),
                    group.create_task(repeat("reporting waits", self._report_waits)),
                    # This has a loop of its own, since the others may be waiting for a frozen process's lock.
                    group.create_task(
                        repeat("ending frozen transactions", lambda: end_frozen_transactions(self._services.db))
                    ),
                ]
                await stop.wait()
                await self._drain()
                for task in loops:
                    task.cancel()

    async def _lease(self, stop: asyncio.Event) -> None:
        async with self._leasing:
            if not stop.is_set():
                await self._fill_slots()

    async def _fill_slots(self) -> None:
        db, settings = self._services.db, self._services.settings
        runs = await queue.open_runs(db)
        if any(run.in_maintenance for run in runs):
            await stop_open_runs(self._services)
            return
        in_turn = [run for run in runs if not run.side_by_side]
        if idle_agents := {run.agent for run in in_turn} - {run.agent for run in in_turn if run.admitted}:
            for agent in idle_agents:
                await queue.admit_next(db, agent)
            runs = await queue.open_runs(db)
        self._contexts = {run.id: self._contexts[run.id] for run in runs if run.id in self._contexts}
        holding = Counter(held.run.id for held in self._held.values())
        for run, count in shares(runs, holding, settings.worker_slots).items():
            # Two trials on their last lease never share a worker: if one crashed it, both would be given up on.
            if run.in_maintenance or (run.isolated and any(held.run.isolated for held in self._held.values())):
                continue
            contexts = self._contexts.setdefault(run.id, TrialContexts(self._services, run))
            batch = LeaseBatch(await queue.lease(db, run.id, count, settings.lease_seconds))
            for lease in batch.leases:
                self._start(run, contexts, lease, batch)
        if self._playing > settings.worker_slots:
            await self._make_room()

    async def _make_room(self) -> None:
        """Give back the newest trials, which have spent the least, of the companies that hold the most."""
        await asyncio.sleep(0)  # A task that is cancelled before its first step never runs its clean-up.
        playing = [held for held in reversed(self._held.values()) if held.playing]
        while len(playing) > self._services.settings.worker_slots:
            ((largest, _),) = Counter(held.run.company for held in playing).most_common(1)
            newest = next(held for held in playing if held.run.company == largest)
            playing.remove(newest)
            newest.task.cancel()

    def _start(self, run: OpenRun, contexts: TrialContexts, lease: Lease, batch: LeaseBatch) -> None:
        self._held[lease] = _Slot(run, asyncio.create_task(self._play(run, contexts, lease, batch)))
        self._playing += 1

    async def _play(self, run: OpenRun, contexts: TrialContexts, lease: Lease, batch: LeaseBatch) -> None:
        trial, result, recording, mark = None, None, None, None
        retry_listener.set(partial(self._note_wait, run.id))
        try:
            trial_context, test = await contexts.for_trial(lease)
            await yield_to_other_trials()
            recording = await contexts.recording_for(lease, batch, trial_context, test)
            await yield_to_other_trials()
            repeat = trial_ids.repeat_of(lease.trial)
            trial = Trial(trial_context, test, repeat, recording.recorder if recording else None)
            await yield_to_other_trials()
            played = await traced_trial(lease.trial, trial.play())
            if recording and recording.recorder.only_replays and played.status != "failed":
                # This test has a failure to make up for. A recorded failure stands, but only a live pass counts.
                trial, recording, spent = Trial(trial_context, test, repeat), None, played.usage
                played = await traced_trial(lease.trial, trial.play())
                played.usage += spent
            if played.status == "failed" and not (recording and recording.recorder.is_replay):
                mark = contexts.failure_mark_for(lease, trial_context)
            result = played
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
            self._finish(run, lease, result, trial, recording, mark)

    def _note_wait(self, run: int, reason: str, seconds: float) -> None:
        self._waits[run] = reason, seconds + _WAIT_SHOWN_SECONDS

    async def _report_waits(self) -> None:
        noted, self._waits = self._waits, {}
        for run, (reason, seconds) in noted.items():
            await waits.note_wait(self._services.signals.redis, run, reason, seconds)

    def _finish(
        self,
        run: OpenRun,
        lease: Lease,
        result: TrialResult | None,
        trial: Trial | None,
        recording: TrialRecording | None,
        failure_mark: NewRecording | None,
    ) -> None:
        if result is None:
            self._reporter.give_back(lease, trial.usage if trial else NOTHING_SPENT)
        else:
            trials_with(result.status).inc()
            # A trial with no verdict is not recorded, or whatever spoilt it would be replayed.
            is_judged = result.status in ("passed", "failed")
            self._reporter.ended(
                TrialEnding(
                    lease=lease,
                    status=result.status,
                    cause=result.cause,
                    title=result.title,
                    reason=result.reason,
                    usage=result.usage,
                    seconds=result.seconds,
                    record=result.record,
                    lasting=result.lasting,
                    evaluations=result.evaluations,
                    sealed=result.sealed,
                    agent_spending=result.agent_spending,
                    recording=seal_new_answers(self._services, recording) if recording and is_judged else None,
                    failure_mark=failure_mark,
                    reused_calls=recording.recorder.reused_calls if recording else 0,
                    is_replay=is_judged and recording is not None and recording.recorder.is_replay,
                )
            )
        self._playing -= 1
        # The next trial of a capped run cannot be leased until this one is written.
        if run.capped or not self._playing:
            self._reporter.hurry()

    def _release(self, leases: list[Lease]) -> None:
        for lease in leases:
            self._held.pop(lease, None)
        self._released.set()
        self._wake.set()

    async def _maintain_leases(self) -> None:
        """Renew this worker's leases, stop the trials that are no longer its own, and take back others' lapsed ones."""
        db = self._services.db
        if held := dict(self._held):
            kept = await queue.renew(db, list(held), self._services.settings.lease_seconds)
            for lease, slot in held.items():
                if (lease.trial, lease.attempt) not in kept:
                    slot.task.cancel()
        lapsed = await queue.runs_with_lapsed_leases(db)
        if self._others_could_renew():
            for run in lapsed:
                async with change_run(self._services, run) as change:
                    if change:
                        await change.reclaim()
                self.wake()
        self._wake.set()

    def _others_could_renew(self) -> bool:
        """Return whether Postgres has been up for long enough that live workers have renewed their leases.

        An outage lapses every lease. Call it each time that Postgres has answered.
        """
        now = monotonic()
        if now - self._last_connected > self._services.settings.lease_seconds / 2:
            self._connected_since = now
        self._last_connected = now
        return now - self._connected_since >= 3 * self._poll_seconds

    async def _drain(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._services.settings.drain_seconds), self._leasing:
                await self._all_written()
        await self._interrupt_all()
        try:
            async with asyncio.timeout(_LAST_WRITE_SECONDS), self._leasing:
                await self._interrupt_all()  # A round of leasing that was under way may have started more.
                await self._all_written()
        except TimeoutError:
            _log.warning("results could not be written; this worker's leases will lapse", trials=len(self._held))
        self.wake()

    async def _interrupt_all(self) -> None:
        held = list(self._held.values())
        await asyncio.sleep(0)  # As in `_make_room`.
        for each in held:
            if each.playing:
                each.task.cancel()

    async def _all_written(self) -> None:
        while self._held:
            self._released.clear()
            await self._released.wait()
