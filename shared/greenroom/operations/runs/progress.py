"""Records a run's progress: its trials' verdicts, its counters, and its own verdict when the last trial ends."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import structlog

from greenroom.core.errors import Cause, Conflict
from greenroom.core.transcript import all_sealed
from greenroom.core.usage import NOTHING_SPENT, Usage, total
from greenroom.operations.base.events import DELIVERY_QUEUED, emit
from greenroom.operations.base.services import Services
from greenroom.operations.results.run_results import present_run
from greenroom.operations.runs import regression_progress, regression_stages
from greenroom.operations.runs.probe_findings import conclude_probe
from greenroom.operations.runs.reruns import record_history
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.results import ratings
from greenroom.store.runs import datasets as run_datasets
from greenroom.store.runs import (
    early_stopping,
    gates,
    groupings,
    overlaps,
    queue,
    recordings,
    regressions,
    trial_tallies,
)
from greenroom.store.runs.queue import Lease, TrialEnding
from greenroom.store.runs.runs import StoredRun, Unplayed
from greenroom.store.runs.trials import list_trials
from greenroom.verdicts.datasets import DatasetTally, Tallies, counted_statuses, merge_tallies
from greenroom.verdicts.early_stopping import pass_all_k_when_stopped
from greenroom.verdicts.statistics import pass_all_k
from greenroom.verdicts.status import VERDICTS, Tally, Verdict, run_verdict

RUN_ENDED = "run ended"
"""Announced for every run. Each run's own id is announced too."""

GROUPING_QUEUED = "grouping queued"

MOST_LOST_LEASES = 4
_SUSPECT_CAPS = {2: 16, 3: 1}
"""How many trials may play at once, by leases lost, so that one that crashes workers loses its last lease alone."""
MOST_TESTS_GROUPED = 50

_log = structlog.get_logger()


def _add_tests_of_one_trial(tallies: Tallies, ended: Iterable[TrialEnding]) -> None:
    """Tally the tests that are played only once. Their one verdict says all, so Postgres need not be asked.

    They need no tally from before, since they had no verdict then, and only verdicts are counted.
    """
    alone = [each for each in ended if each.lease.planned == 1 and not trial_ids.is_live(each.lease.trial)]
    for (dataset, status), tests in Counter((each.lease.dataset, each.status) for each in alone).items():
        tallies[dataset][Tally.of(planned=1, needed=1, statuses=[status])] += tests


class RunChange:
    """A change to one locked run. Its counters change in memory, along with its trials, and are saved once."""

    def __init__(self, services: Services, sql: Sql, run: StoredRun) -> None:
        self.sql = sql
        self.run = run
        self._stored_cap = services.settings.run_stored_bytes
        self._cancelled = False

    def spend(self, usages: Iterable[Usage]) -> None:
        self.run.usage = total([self.run.usage, *usages])

    async def end_trials(self, endings: Sequence[TrialEnding]) -> None:
        """Record the trials' verdicts. Their tokens count even if the verdicts come too late."""
        sql, run = self.sql, self.run
        self.spend(ending.usage for ending in endings)
        if run.finished_at:
            return
        own = [ending.lease for ending in endings if not trial_ids.is_live(ending.lease.trial)]
        repeats = [lease.trial for lease in own if lease.planned > 1]
        before = await trial_tallies.tallies_around(sql, repeats)
        ended = await queue.end_trials(sql, list(self._within_cap(endings)))
        after = await trial_tallies.tallies_around(sql, repeats)
        _add_tests_of_one_trial(after, ended)
        await recordings.add(sql, run.id, {each.lease.trial: each.recording for each in ended if each.recording})
        marks = {each.lease.trial: each.failure_mark for each in ended if each.failure_mark}
        await recordings.add(sql, run.id, marks)
        run.reused_trials += sum(ending.is_replay for ending in ended)
        run.reused_calls += sum(ending.reused_calls for ending in ended)
        run.sealed = all_sealed([run.sealed, *(ending.sealed for ending in ended)])
        run.running -= len(ended)
        regression_progress.count_ended(run, ended)
        run.ended = Counter(run.ended) + Counter(str(ending.status) for ending in ended)
        run.stored_bytes += sum(len(ending.record or b"") for ending in ended)
        settled = await self._settle(before, after)
        run.test_verdicts = Counter(run.test_verdicts) + Counter({str(key): n for key, n in settled.items()})
        if run.unplayed is None:
            await self._pace(trial_ids.span_around(lease.trial) for lease in own)
        if settled["failed"] and run.options.fail_fast:
            await self._stop("skipped", "skipped", None, "A test failed, and the run has `fail_fast`.")
        fatal = next((ending for ending in ended if ending.lasting), None)
        if fatal and run.unplayed is None:
            whose = "The live release could not be played: " * trial_ids.is_live(fatal.lease.trial)
            run.cause, run.reason = fatal.cause, fatal.reason and whose + fatal.reason
            rest: Verdict = "out_of_budget" if fatal.status == "out_of_budget" else "skipped"
            run.unplayed = Unplayed(status=rest, cause=None, reason=f"The run stopped early. {run.reason}")
        if run.suspect_cap:
            await self._cap_suspects()

    async def _pace(self, spans: Iterable[tuple[int, int]]) -> None:
        run = self.run
        if run.options.stop_early and not regression_stages.is_staged(run):
            saved = await early_stopping.release_needed_trials(self.sql, run.id, list(set(spans)))
            regression_stages.count_saved(run, saved)

    async def _settle(self, before: Tallies, after: Tallies) -> Counter[Verdict]:
        """Return the verdicts that tests and datasets have newly reached, and shut the gate on a failure."""
        sql, run = self.sql, self.run
        earlier = await run_datasets.at(sql, run.id, [position for position in after if position is not None])
        datasets = [each.moved(before[each.position], after[each.position]) for each in earlier]
        await run_datasets.save(sql, run.id, datasets)
        was, now = counted_statuses(before, earlier), counted_statuses(after, datasets)
        test_failed = counted_statuses(after, ())["failed"] > counted_statuses(before, ())["failed"]
        shuts_gate = run.can_shut_gate and (test_failed or any(each.shuts_gate for each in datasets))
        if shuts_gate and await gates.mark_gate_shut(sql, run.id):
            # The gate is shut now rather than when the run ends, so that cancelling cannot hide the failure.
            await overlaps.lock_evidence(sql, run.agent)
            await gates.record_failure(sql, run.snapshot, run.mark, may_be_replay=run.may_replay)
        return Counter({verdict: now[verdict] - was[verdict] for verdict in VERDICTS})

    async def _recount(self, unplayed: Unplayed | None) -> tuple[Tallies, list[DatasetTally]]:
        sql, run = self.sql, self.run.id
        tallies = await trial_tallies.tallies_between(sql, trial_ids.span_of(run), unplayed)
        stored = await run_datasets.of_run(sql, run) if tallies.keys() - {None} else []
        datasets = [each.recounted(tallies) for each in stored]
        await run_datasets.save(sql, run, datasets)
        return tallies, datasets

    def _within_cap(self, endings: Iterable[TrialEnding]) -> Iterator[TrialEnding]:
        room = self._stored_cap - self.run.stored_bytes
        for ending in endings:
            if (size := len(ending.record or b"")) > room:
                self.run.stored_cap_reached = True
                yield replace(ending, record=None)
            else:
                room -= size
                yield ending

    async def requeue(self, leases: Sequence[Lease]) -> None:
        count = await queue.requeue(self.sql, leases)
        self.run.running -= count
        self.run.queued += count

    async def reclaim(self) -> None:
        """Take back the trials of workers that went silent. A trial that keeps crashing them is given up on."""
        lapsed = await queue.lapsed_leases(self.sql, self.run.id)
        await self.requeue([lease for lease, lost in lapsed if lost < MOST_LOST_LEASES])
        reason = f"{MOST_LOST_LEASES} workers stopped while playing this trial."
        if given_up := [lease for lease, lost in lapsed if lost >= MOST_LOST_LEASES]:
            await self.end_trials(
                [
                    TrialEnding(lease, "could_not_run", "platform", reason, reason, NOTHING_SPENT, 0, None)
                    for lease in given_up
                ]
            )
        await self._cap_suspects()

    async def _cap_suspects(self) -> None:
        self.run.suspect_cap = _SUSPECT_CAPS.get(await queue.most_leases_lost(self.sql, self.run.id))

    async def cancel(self, reason: str) -> None:
        self._cancelled, self.run.cause, self.run.reason = True, None, reason
        await self._stop("cancelled", "skipped", None, reason)

    async def stop_for_maintenance(self, reason: str) -> None:
        self.run.cause, self.run.reason = "maintenance", reason
        await self._stop("could_not_run", "could_not_run", "maintenance", reason)

    async def _stop(self, running: Verdict, queued: Verdict, cause: Cause | None, reason: str) -> None:
        run = self.run
        count = await queue.end_running(self.sql, run.id, running, cause, reason)
        run.ended = Counter(run.ended) + Counter({str(running): count})
        run.running -= count
        run.unplayed = run.unplayed or Unplayed(status=queued, cause=cause, reason=reason)

    async def reopen(self) -> None:
        """Queue the unjudged trials of a run that has ended. Judged ones are never touched, so failures stay."""
        sql, run = self.sql, self.run
        retries, dropped_bytes = await queue.reopen(sql, run.id)
        await self._pace([trial_ids.span_of(run.id)])
        by_dataset, datasets = await self._recount(None)
        tallies, statuses = merge_tallies(by_dataset), counted_statuses(by_dataset, datasets)
        run.queued = sum((tally.planned - tally.ended) * tests for tally, tests in tallies.items())
        live = await regression_progress.reopen(sql, run)
        run.queued += live.get("pending", 0)
        if not run.queued:
            detail = "Every trial of this run was judged, is not needed, or has timed out twice. Start a new run."
            raise Conflict("nothing_to_retry", detail)
        run.ended = {each: sum(getattr(tally, each) * tests for tally, tests in tallies.items()) for each in VERDICTS}
        run.ended = {each: count + live.get(each, 0) for each, count in run.ended.items()}
        run.test_verdicts = {str(status): n for status, n in statuses.items() if status in VERDICTS}
        run.status, run.pass_all_k = "queued", {}
        run.finished_at = run.cause = run.reason = run.grouping = run.unplayed = None
        run.stored_bytes -= dropped_bytes
        await self._cap_suspects()
        if retries == 1 and run.can_shut_gate:
            await gates.record_retry(sql, run.snapshot)

    async def save(self) -> bool:
        """Store the run, and return whether this ended it."""
        run = self.run
        if run.unplayed:
            run.ended = Counter(run.ended) + Counter({str(run.unplayed["status"]): run.queued})
            run.queued = 0
            await regression_progress.recount(self.sql, run, run.unplayed)
        await regression_stages.advance(self.sql, run)
        ends_now = run.finished_at is None and run.queued + run.running == 0
        if ends_now:
            await self._conclude()
        await queue.save_run(self.sql, run, finished=ends_now or run.finished_at is not None)
        if run.regression:
            await regressions.save(self.sql, run.id, run.regression)
        return ends_now

    async def _conclude(self) -> None:
        """Decide the run's verdict from the trials themselves, never from the counters."""
        sql, run = self.sql, self.run
        tallies, datasets = await self._recount(run.unplayed)
        statuses = counted_statuses(tallies, datasets)
        if statuses.total() != run.test_count or statuses["queued"] or statuses["running"]:
            raise RuntimeError(f"the counters of {run.public_id} disagree with its trials")
        run.test_verdicts = {str(status): count for status, count in statuses.items()}
        if run.is_probe:
            await conclude_probe(sql, run, cancelled=self._cancelled)
            return
        await ratings.count_evaluations(sql, run.id)
        await overlaps.lock_evidence(sql, run.agent)
        has_new_failure = await record_history(sql, run, datasets)
        if run.may_replay and run.ended.get("failed"):
            await gates.count_failure_with_reuse(sql, run.snapshot, run.id, is_new=has_new_failure)
        compared = run.regression and run.regression.live_trials  # Its stages play on, whatever a test's verdict.
        estimate = pass_all_k_when_stopped if run.options.stop_early and not compared else pass_all_k
        run.pass_all_k = estimate(merge_tallies(tallies, without=(each for each in datasets if each.report_only)))
        run.status = run_verdict(statuses, cancelled=self._cancelled)
        # A run that was cut short replaces nothing, or it could be stopped while its luck lasted.
        if run.plays_all_live and run.status in ("passed", "failed") and run.unplayed is None:
            await recordings.replace_with_those_of(sql, run.id)
        await regression_progress.conclude(sql, run)
        if run.status == "passed":
            run.cause = run.reason = None
            if run.counts_for_gate:
                await gates.record_pass(sql, run.snapshot, run.mark)
        elif not statuses and run.reason is None:
            run.reason = "This run has no verdict, since it played only `report_only` datasets."
        elif run.status in ("could_not_run", "out_of_budget") and run.reason is None:
            for trial in await list_trials(sql, *trial_ids.span_of(run.id), limit=1, status=run.status):
                run.cause, run.reason = trial.cause, trial.reason
        # A run that a person, a budget or maintenance stopped must spend no more.
        stopped = self._cancelled or run.ended.get("out_of_budget") or run.cause == "maintenance"
        if not stopped and run.ended.get("failed", 0) > 1 and await groupings.enqueue(sql, run.id, MOST_TESTS_GROUPED):
            run.grouping = "pending"


async def _emit_finished(sql: Sql, run: int, public_url: str | None) -> bool:
    """Queue the `run.finished` event. The run is read again, so that the event says just what the API will."""
    saved = await queue.lock_run(sql, run)
    if saved is None or saved.is_probe:
        return False
    return await emit(sql, saved.company, "run.finished", present_run(saved, public_url=public_url))


@asynccontextmanager
async def change_run(services: Services, run: int) -> AsyncIterator[RunChange | None]:
    """Lock the run for one transaction, and save it at the end. It yields None if the run has been deleted."""
    # Spending is written first, so that no run ends before it is recorded and a deleted run's still counts.
    await services.accounts.flush_run(run)
    async with services.transaction() as sql:
        stored = await queue.lock_run(sql, run)
        change = RunChange(services, sql, stored) if stored else None
        yield change
        ended = change is not None and await change.save()
        queued = ended and await _emit_finished(sql, run, services.settings.public_url)
    if stored and ended:
        _log.info("run ended", run_id=stored.public_id, run=run, status=stored.status, cause=stored.cause)
        services.signals.announce(stored.public_id)
        services.signals.announce(RUN_ENDED)
        if stored.grouping == "pending":
            services.signals.announce(GROUPING_QUEUED)
    if queued:
        services.signals.announce(DELIVERY_QUEUED)


async def end_grouping(services: Services, lease: Lease, titles: Mapping[int, str], spent: Usage) -> None:
    """Store the titles that the judge gave to one test's failed trials, and the tokens that it spent.

    With no titles, the grouping is recorded as failed.
    """
    async with change_run(services, trial_ids.run_of(lease.trial)) as change:
        if change is None:
            return
        change.spend([spent])
        if change.run.grouping is None:
            return  # A retry has reopened the run.
        await groupings.end(change.sql, lease, titles)
        change.run.grouping = await groupings.of_run(change.sql, change.run.id)
    services.signals.announce(change.run.public_id)
