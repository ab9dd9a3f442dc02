"""What a run's trials are handed: its tests, its agent, and a model client with the company's secret."""

import asyncio
from dataclasses import replace
from functools import partial
from time import monotonic

from greenroom.core.errors import CouldNotRun
from greenroom.core.patterns import runaways
from greenroom.core.threads import aside, working_for
from greenroom.document.datasets import CaseTest
from greenroom.document.models import ModelSettings
from greenroom.document.suite import StoredSuite
from greenroom.document.tests import Test
from greenroom.live.casting import Cast, load_cast
from greenroom.operations.services import Services
from greenroom.runtime.model import Model
from greenroom.sandbox.stage import Stage
from greenroom.store import agents, lookups, probes, trial_ids
from greenroom.store.company_settings import settings_of
from greenroom.store.queue import Lease, OpenRun
from greenroom.worker.probing import Understudies, Unopened

_FRESH_SECONDS = 2
"""How long a trial may still start with a secret that has been revoked or rotated."""


class Stages:
    """One run's. It is loaded once for all its trials on this worker, and its secrets are read again as it goes."""

    def __init__(self, services: Services, run: OpenRun) -> None:
        self._services = services
        self._run = run
        self._loading = asyncio.Lock()
        self._agent_name = ""
        self._runaways: set[str] = set()
        self._suite: StoredSuite | None = None
        self._understudies: Understudies | None = None
        self._stages: dict[int, tuple[float, Stage]] = {}
        self._models: dict[tuple[str, str | None], Model] = {}

    async def for_trial(self, lease: Lease) -> tuple[Stage, Test | CaseTest]:
        working_for.set(self._run.company)
        runaways.set(self._runaways)
        stage = await self._stage(lease.arm)
        if trial_ids.is_live(lease.trial):
            stage = replace(stage, examiner=await self._stage(self._run.snapshot))
        assert self._suite is not None
        test = self._suite.test_at(lease.test_number)
        return await self._understudies.stage_for(lease.trial, test, stage) if self._understudies else stage, test

    async def _stage(self, arm: int) -> Stage:
        if stage := self._fresh(arm):
            return stage
        async with self._loading:
            return self._fresh(arm) or await self._load(arm)

    def _fresh(self, arm: int) -> Stage | None:
        loaded, stage = self._stages.get(arm, (0.0, None))
        return stage if monotonic() - loaded < _FRESH_SECONDS else None

    def _model(self, cast: Cast, settings: ModelSettings) -> Model:
        key = settings.model_dump_json(), cast.keyring.for_model(settings)
        if key not in self._models:
            self._models[key] = cast.open_model(settings)
        return self._models[key]

    async def _load(self, arm: int) -> Stage:
        services, company = self._services, self._run.company
        if reason := (await settings_of(services.db, company)).why_ignored("test"):
            raise CouldNotRun("ignored_by_settings", reason)
        opened = await services.snapshots.open(services.db, arm)
        if self._suite is None:
            probe = await probes.probe_of(services.db, self._run.id)
            self._understudies = Understudies(probe) if probe else None
            part = await agents.suite_part(services.db, self._run.snapshot)
            self._suite = await aside(len(part), lambda: StoredSuite(part))
        self._agent_name = self._agent_name or await lookups.agent_name(services.db, self._run.agent) or ""
        cast, agent = await load_cast(services, company, self._agent_name, opened, run=self._run.id), opened.agent
        open_model = partial(self._model, cast)
        real = not self._understudies and any(tool.real_in_tests for tool in agent.toolbox.values())

        def open_agent() -> Model:
            return open_model(agent.model) if agent.model else cast.open_agent(agent, in_test=True)

        stage = Stage(
            agent,
            Unopened(open_agent) if self._understudies else open_agent(),
            cast.redactor,
            cast.outside if real else None,
            open_model,
            evaluations=self._suite.evaluations,
            scorer=cast.scorer,
        )
        self._stages[arm] = (monotonic(), stage)
        return stage
