"""Decides which of a run's trials are recorded and which may replay a recording, and loads those in batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from greenroom.core.concurrency import SharedLoad, offload
from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import dumps
from greenroom.core.limits import MIB
from greenroom.core.messages import to_wire
from greenroom.document.agent.agent import Agent
from greenroom.document.datasets.datasets import CaseTest
from greenroom.document.snapshots.fingerprints import digest_of_always, digests_of_tests, pooled_datasets
from greenroom.document.suite import StoredSuite
from greenroom.document.tests.kinds import Test
from greenroom.operations.base.services import Services
from greenroom.sandbox.recorder import Recorder
from greenroom.sandbox.trial_setup import reaches_outside
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql
from greenroom.store.runs import failure_history, recordings
from greenroom.store.runs.queue import Lease
from greenroom.store.runs.recordings import NewRecording, Origin, StandingRecording
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.gate import REQUEST_FORMAT
from greenroom.verdicts.reruns import History, histories_under

_MOST_BYTES = 4 * MIB
"""A trial whose answers take more is not recorded."""


@dataclass(slots=True)
class TrialRecording:
    """One trial's recorder, and where what it records belongs."""

    recorder: Recorder
    series: bytes
    origin: Origin
    continues: int | None = None


class LeaseBatch:
    """Trials that were leased together. Their recordings are loaded together, by the first trial that needs one."""

    def __init__(self, leases: Sequence[Lease]) -> None:
        self.leases = leases
        self.loading = SharedLoad()
        self.standing: dict[bytes, StandingRecording] | None = None
        self.live_failures: dict[bytes, list[int]] = {}
        """The trials that failed live, by the key of their test's failure marks."""


def _names_of_failed_tests(suite_part: bytes, with_failures: Mapping[bytes, History]) -> set[str]:
    digests, histories = digests_of_tests(suite_part), histories_under(digest_of_always(suite_part), with_failures)
    failed = {name for name, digest in digests.items() if digest in histories}
    # Where a dataset allows failures, all its cases must make up for them together.
    prefixes = (f"{dataset}/" for dataset in pooled_datasets(suite_part))
    pooled = tuple(prefix for prefix in prefixes if any(name.startswith(prefix) for name in failed))
    return failed | {name for name in digests if name.startswith(pooled)}


async def _find_failed_tests(db: Sql, run: StoredRun, suite_part: bytes) -> set[str]:
    """Return the names of the tests and cases that have a failure to make up for."""
    if not (run.may_replay and run.agent_digest):
        return set()
    histories = await failure_history.read_histories(db, run.agent, run.agent_digest, without_run=run.id)
    failed = {digest: history for digest, history in histories.items() if history.failed_runs}
    return await offload(len(suite_part), lambda: _names_of_failed_tests(suite_part, failed)) if failed else set()


class RunRecordings:
    """The recordings that one run makes and replays on this worker."""

    def __init__(self, services: Services, run: StoredRun, suite: StoredSuite, failed_tests: set[str]) -> None:
        self._services = services
        self._run = run
        self._suite = suite
        self._failed_tests = failed_tests
        self._origin: Origin = "reuse" if run.may_replay else "full_run" if run.plays_all_live else "partial_run"
        self._prefix = b""

    @classmethod
    async def load(cls, services: Services, run: StoredRun, suite: StoredSuite, suite_part: bytes) -> "RunRecordings":
        return cls(services, run, suite, await _find_failed_tests(services.db, run, suite_part))

    def _series_of(self, lease: Lease, agent: Agent, *, of_failures: bool = False) -> bytes:
        """Return the key of the trial's recordings, or of its test's failure marks.

        Each prompt, model and set of tools has its own key, so a full run of one does not replace the recordings of
        another. Runs whose failures are not remembered have their own key too. Otherwise they could be used to collect
        lucky recordings at no risk.
        """
        if not self._prefix:
            assert agent.model
            owner = [REQUEST_FORMAT, self._run.company, self._run.agent, self._run.can_shut_gate]
            player = [agent.model.identity, agent.system_prompt, to_wire(agent.offered_tools), agent.output_schema]
            self._prefix = sha256(dumps([owner, player])).digest()
        name, repeat = self._suite.name_at(lease.test_number), trial_ids.repeat_of(lease.trial)
        return sha256(self._prefix + dumps([name, "failures" if of_failures else repeat])).digest()

    async def _standing_in(self, batch: LeaseBatch, agent: Agent) -> dict[bytes, StandingRecording]:
        async def load() -> None:
            series = [self._series_of(lease, agent) for lease in batch.leases]
            marked = [self._series_of(lease, agent, of_failures=True) for lease in batch.leases]
            batch.live_failures = await recordings.list_trials(self._services.db, marked)
            batch.standing = await recordings.find_standing(self._services.db, series)

        await batch.loading.run(load, unless=lambda: batch.standing is not None)
        assert batch.standing is not None
        return batch.standing

    def _is_outdated(self, standing: StandingRecording, live_failures: Sequence[int], repeats: int) -> bool:
        """Return whether the test has failed live since the recording was made, in a trial that no replay will show.

        The failure history cannot tell, since it forgets a failure once the test is edited. A failure in another of
        this run's repeats is left to that repeat.
        """
        since, own_repeat = trial_ids.run_of(standing.trial), trial_ids.repeat_of(standing.trial)
        not_replayed = (trial for trial in live_failures if trial not in standing.sealed_parts)
        failed = ((trial_ids.run_of(trial), trial_ids.repeat_of(trial)) for trial in not_replayed)
        return any(
            run >= since and run != self._run.id and (repeat == own_repeat or repeat > repeats)
            for run, repeat in failed
        )

    def failure_mark(self, lease: Lease, agent: Agent) -> NewRecording | None:
        """Return the mark for a trial that has failed live, unless no recording could be of such a trial."""
        if self._run.is_probe or trial_ids.is_live(lease.trial) or agent.model is None:
            return None
        series = self._series_of(lease, agent, of_failures=True)
        return NewRecording(series, "failure_mark", None, self._services.vault.seal(b""))

    async def for_trial(
        self, lease: Lease, batch: LeaseBatch, agent: Agent, test: Test | CaseTest
    ) -> TrialRecording | None:
        """Return the trial's recording, or None if the trial plays live and is not recorded."""
        run, repeats = self._run, self._run.options.repeat or test.repeat
        is_raised = trial_ids.repeat_of(lease.trial) > repeats
        if run.is_probe or is_raised or trial_ids.is_live(lease.trial) or reaches_outside(agent, test):
            return None
        # A replay spends no time, tokens or money, and what it once spent may not be what it would spend now.
        if any(expect.reads_spending for _, expect in test.expectations()):
            return None
        series = self._series_of(lease, agent)
        standing = (await self._standing_in(batch, agent)).pop(series, None) if run.may_replay else None
        if standing is None:
            return TrialRecording(Recorder(), series, self._origin)
        try:
            parts = [self._services.vault.open(each) for each in standing.sealed_parts.values()]
        except CouldNotRun:
            return None  # Its encryption key has been dropped.
        failures = batch.live_failures.get(self._series_of(lease, agent, of_failures=True), [])
        must_pass_live = test.name in self._failed_tests or self._is_outdated(standing, failures, repeats)
        recorder = Recorder(parts, only_replays=must_pass_live)
        return TrialRecording(recorder, series, self._origin, continues=standing.trial)


def seal_new_answers(services: Services, recording: TrialRecording) -> NewRecording | None:
    """Return what the trial adds to the recordings, encrypted, or None if it adds nothing."""
    new = recording.recorder.new_recording()
    if new is None or len(new) > _MOST_BYTES:
        return None
    return NewRecording(recording.series, recording.origin, recording.continues, services.vault.seal(new))
