"""Loads what a run's trials need: its tests, its agent, and a model client with the company's secret."""

from functools import partial
from time import monotonic

from greenroom.core.concurrency import SharedLoad, current_company, offload
from greenroom.core.errors import CouldNotRun, NotFound
from greenroom.core.matching.patterns import timed_out_patterns
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.document.datasets.datasets import CaseTest
from greenroom.document.suite import StoredSuite
from greenroom.document.tests.kinds import Test
from greenroom.live.backends import InstanceClient, RunBackend
from greenroom.live.dependencies import AgentDependencies, load_dependencies
from greenroom.live.qualifications import Qualifications
from greenroom.operations.base.services import Services
from greenroom.runtime.model import Model
from greenroom.sandbox.trial_context import TrialContext
from greenroom.store.agents import agents
from greenroom.store.base import trial_ids
from greenroom.store.companies.settings import settings_of
from greenroom.store.conversations import step_queries
from greenroom.store.runs import probes, runs
from greenroom.store.runs.queue import Lease, OpenRun
from greenroom.store.runs.recordings import NewRecording
from greenroom.worker.cache_warming import WarmingModel, playing_trial
from greenroom.worker.mutants import LazyModel, MutantContexts
from greenroom.worker.reuse import LeaseBatch, RunRecordings, TrialRecording

_FRESH_SECONDS = 2
"""How long a trial may still start with a secret that has been revoked or rotated."""


class _ModelClients:
    """One run's model clients, one for each model and key.

    Contexts refer to this rather than to `TrialContexts`, so that no cycle keeps a finished run's suite in memory.
    """

    def __init__(self, services: Services, company: int) -> None:
        self._services = services
        self._company = company
        self._opened: dict[tuple[str, str | None], Model] = {}

    def open(self, dependencies: AgentDependencies, settings: ModelSettings) -> Model:
        key = settings.cache_key, dependencies.keyring.for_model(settings)
        if key not in self._opened:
            self._opened[key] = WarmingModel(dependencies.open_model(settings), settings, self._services, self._company)
        return self._opened[key]


class TrialContexts:
    """The contexts of one run's trials. They are shared on this worker, and loaded again to pick up new secrets."""

    def __init__(self, services: Services, run: OpenRun) -> None:
        self._services = services
        self._run = run
        self._loading = SharedLoad()
        self._agent_name = ""
        self._run_id = ""
        self._timed_out_patterns: set[str] = set()
        self._suite: StoredSuite | None = None
        self._recordings: RunRecordings | None = None
        self._backend: RunBackend | None = None
        self._mutants: MutantContexts | None = None
        self._contexts: dict[int, tuple[float, TrialContext]] = {}
        self._models = _ModelClients(services, run.company)
        self._qualifications = Qualifications(services.db, run.company, services.settings.lease_seconds)

    async def for_trial(self, lease: Lease) -> tuple[TrialContext, Test | CaseTest]:
        current_company.set(self._run.company)
        playing_trial.set(lease.trial)
        timed_out_patterns.set(self._timed_out_patterns)
        trial_context = await self._trial_context(lease.arm)
        if trial_ids.is_live(lease.trial):
            trial_context = trial_context.copy_with(examiner=await self._trial_context(self._run.snapshot))
        assert self._suite is not None
        trial_context = trial_context.copy_with(
            trial_id=trial_ids.public_id(self._run_id, lease.trial),
            may_have_placeholders=self._suite.may_have_placeholders(lease.test_number),
        )
        test = self._suite.test_at(lease.test_number)
        if self._mutants:
            trial_context = await self._mutants.context_for(lease.trial, test, trial_context)
        if self._backend:
            instance = InstanceClient(self._backend, {"trial": lease.trial, "attempt": lease.attempt})
            trial_context = trial_context.copy_with(backend=instance)
        return trial_context, test

    async def recording_for(
        self, lease: Lease, batch: LeaseBatch, trial_context: TrialContext, test: Test | CaseTest
    ) -> TrialRecording | None:
        """Return the trial's recording, if it has one. Call `for_trial` first."""
        assert self._recordings is not None
        return await self._recordings.for_trial(lease, batch, trial_context.agent, test)

    def failure_mark_for(self, lease: Lease, trial_context: TrialContext) -> NewRecording | None:
        """Return the mark of a trial that has failed live, if it needs one."""
        assert self._recordings is not None
        return self._recordings.failure_mark(lease, trial_context.agent)

    async def _trial_context(self, snapshot_id: int) -> TrialContext:
        if not self._is_fresh(snapshot_id):
            await self._loading.run(partial(self._load, snapshot_id), unless=partial(self._is_fresh, snapshot_id))
        return self._contexts[snapshot_id][1]

    def _is_fresh(self, snapshot_id: int) -> bool:
        return snapshot_id in self._contexts and monotonic() - self._contexts[snapshot_id][0] < _FRESH_SECONDS

    async def _load(self, snapshot_id: int) -> None:
        services, company = self._services, self._run.company
        settings = await settings_of(services.db, company)
        if reason := settings.why_ignored("test"):
            raise CouldNotRun("ignored_by_settings", reason)
        self._qualifications.trusted = settings.trusted_judges
        opened = await services.snapshots.open(services.db, snapshot_id)
        if self._suite is None:
            probe = await probes.probe_of(services.db, self._run.id)
            self._mutants = MutantContexts(probe) if probe else None
            part = await agents.suite_part(services.db, self._run.snapshot)
            suite = await offload(len(part), lambda: StoredSuite(part))
            if (run := await runs.run_with_id(services.db, self._run.id)) is None:
                raise NotFound("The run has been deleted.")
            self._run_id = run.public_id
            self._recordings = await RunRecordings.load(services, run, suite, part)
            if backend := run.options.backend:
                token = services.vault.open(backend.sealed_token.encode()).decode()
                self._backend = RunBackend(
                    services.egress, backend.url, token, run=run.id, state=suite.state, checks=backend.checks
                )
            self._suite = suite
        self._agent_name = self._agent_name or await step_queries.agent_name(services.db, self._run.agent) or ""
        dependencies = await load_dependencies(services, company, self._agent_name, opened, run=self._run.id)
        agent = opened.agent
        open_model = partial(self._models.open, dependencies)
        real = not self._mutants and agent.tools_real_in_tests

        def open_agent() -> Model:
            return open_model(agent.model) if agent.model else dependencies.open_agent(agent, in_test=True)

        trial_context = TrialContext(
            agent,
            LazyModel(open_agent) if self._mutants else open_agent(),
            dependencies.redactor,
            dependencies.outside if real else None,
            open_model,
            evaluations=self._suite.evaluations,
            shared_state=self._suite.state,
            scorer=dependencies.scorer,
            qualifications=self._qualifications,
        )
        self._contexts[snapshot_id] = (monotonic(), trial_context)
