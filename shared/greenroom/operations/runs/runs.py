"""The operations that start, cancel and retry runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from greenroom.core.concurrency import offload
from greenroom.core.errors import Conflict, Fault, NotFound
from greenroom.document.agent.agent import Agent
from greenroom.document.snapshots.fingerprints import digest_of_behaviour
from greenroom.document.tests.kinds import Simulation
from greenroom.document.validation.configuration import untestable_reasons
from greenroom.operations.agents.agents import find_agent, lock_or_create
from greenroom.operations.agents.content import (
    Content,
    draft_or_posted_content,
    find_errors,
    refuse_config_errors,
    store_snapshot,
    stored_content,
)
from greenroom.operations.agents.real_calls import require_allowed_calls
from greenroom.operations.agents.refs import resolve_ref
from greenroom.operations.agents.test_erasure import refuse_if_erased
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.logs import log_run_queued
from greenroom.operations.companies.budgets import require_budget
from greenroom.operations.results.run_results import Run, find_run, present_run
from greenroom.operations.runs import progress
from greenroom.operations.runs.backends import prepare_backend
from greenroom.operations.runs.last_failed import select_last_failed
from greenroom.operations.runs.overrides import apply_overrides
from greenroom.operations.runs.planning import Plan, RunRequest, plan_run
from greenroom.operations.runs.regression_plan import LiveSide, plan_live_side
from greenroom.operations.runs.reruns import raise_repeats
from greenroom.store.agents import agents
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql
from greenroom.store.runs import queue, runs
from greenroom.store.runs.options import Probe, RunOptions, StoredBackend
from greenroom.store.runs.runs import StoredRun
from greenroom.store.runs.trials import played_snapshots


@dataclass(frozen=True, slots=True)
class ReadyRun:
    """A run that has been planned and validated, and is not yet stored."""

    content: Content
    request: RunRequest
    plan: Plan
    other_agent: int | None
    """The snapshot whose agent plays the tests, where it is not the content's own."""
    max_running: int | None
    is_remote: bool
    agent_digest: bytes | None = field(default=None, kw_only=True)
    """The digest of the agent that plays, under which its failures are remembered. None if they are not."""
    model: str | None = field(default=None, kw_only=True)
    """The name of the model that plays, if one does."""
    probe: Probe | None = field(default=None, kw_only=True)
    """A probe's agents, which play in place of the content's own."""
    backend: StoredBackend | None = field(default=None, kw_only=True)
    """No hash covers a backend's code, so a run that has one says nothing of its content."""
    live: LiveSide | None = None
    waits_turn: bool = False
    """Whether the run is queued, rather than refused, if the agent is busy."""
    exact_repeats: bool = False
    """Whether it plays just the trials that were planned, and no more for tests that have failed before."""

    @property
    def counts_for_gate(self) -> bool:
        request = self.request
        may_count = request.counts_for_gate and not (request.watch or request.has_overrides) and self.backend is None
        return may_count and self.plan.is_full and self.other_agent is None

    @property
    def options(self) -> RunOptions:
        request = self.request
        return RunOptions(
            only=request.only,
            dataset=request.dataset,
            folder=request.folder,
            repeat=request.repeat,
            release=request.release,
            model=request.model,
            environment=request.environment,
            fail_fast=request.fail_fast,
            stop_early=request.stop_early,
            reuse=request.reuse or request.watch,
            counts_for_gate=request.counts_for_gate,
            watch=request.watch,
            remote=self.is_remote,
            probe=self.probe,
            backend=self.backend,
        )


async def prepare_run(
    caller: Caller, agent: StoredAgent | None, content: Content, request: RunRequest, other_agent: int | None = None
) -> ReadyRun:
    services, suite, size = caller.services, content.suite, len(content.suite_part)
    plan = await offload(size, lambda: plan_run(suite, request))
    opened = await services.snapshots.open(services.db, other_agent) if other_agent else None
    player, part = (opened.agent, opened.part) if opened else (content.agent, content.agent_part)
    await require_allowed_calls(caller, agent, content, player=opened.agent if opened else None)
    # The monitors belong to the content's own agent, and may name tools that another player lacks.
    played = suite.model_copy(update={"monitors": []}) if opened else suite
    errors = await find_errors(caller, player, plan.chosen_tests, content.suite_part, played, plan.chosen_cases)
    refuse_config_errors([*errors, *(Fault("", reason) for reason in untestable_reasons(player))])
    backend = await offload(size, lambda: prepare_backend(caller, request.backend, suite, plan))
    is_remembered = backend is None and not request.has_overrides
    return ReadyRun(
        content=content,
        request=request,
        plan=plan,
        other_agent=other_agent,
        max_running=max_concurrent_trials(plan, player),
        is_remote=player.remote is not None,
        model=player.model.name if player.model else None,
        agent_digest=await offload(len(part), lambda: digest_of_behaviour(part)) if is_remembered else None,
        backend=backend,
    )


def max_concurrent_trials(plan: Plan, *players: Agent) -> int | None:
    """Return how many trials may play at once. Each makes one call at a time, so this enforces a model's cap."""
    simulates = any(isinstance(test, Simulation) for _, test in plan.chosen_tests)
    models = [
        model
        for each in players
        for model in (each.model or each.remote, each.judge_model, each.user_model if simulates else None)
    ]
    return min((model.max_concurrency for model in models if model and model.max_concurrency), default=None)


async def add_live_comparison(caller: Caller, agent: StoredAgent | None, ready: ReadyRun) -> ReadyRun:
    """Add the live release's trials if the gate asks for them. `fail_fast` would bias them, so it is turned off."""
    if not ready.counts_for_gate or not (planned := await plan_live_side(caller, agent, ready.content, ready.plan)):
        return ready
    plan, live = planned
    await require_allowed_calls(caller, agent, ready.content, player=live.agent)
    request = ready.request.model_copy(update={"fail_fast": False})
    return replace(
        ready,
        request=request,
        plan=plan,
        live=live,
        max_running=max_concurrent_trials(plan, ready.content.agent, live.agent),
    )


def _busy(agent: StoredAgent, active: str) -> Conflict:
    detail = f"`{agent.name}` is busy with the run {active}. Wait for it, or cancel it."
    return Conflict("run_active", detail, run_id=active)


async def enqueue(
    caller: Caller, sql: Sql, agent: StoredAgent, ready: ReadyRun, check: runs.CheckMark | None = None
) -> str:
    """Store and queue the run. Call this with the agent locked.

    A `check`, a `watch` run and one with overrides play beside the agent's others. Those take turns, and most are
    refused if it is busy.
    """
    takes_slot = check is None and not (ready.request.watch or ready.request.has_overrides)
    active = await runs.open_run_of(sql, agent.id) if takes_slot else None
    if active and not ready.waits_turn:
        raise _busy(agent, active)
    if check is None:  # A `check` ends as `out_of_budget` with no call made, so that it has a report to answer with.
        await require_budget(sql, caller.company)
    snapshot = await store_snapshot(caller, sql, agent, ready.content)
    can_shut_gate = ready.other_agent in (None, snapshot) and ready.probe is None and ready.backend is None
    can_shut_gate = can_shut_gate and not ready.request.has_overrides
    plan, extra_repeats = ready.plan, None
    # A `watch` run plays no extra repeats, so it clears no failure, which could open the gate of an earlier pass.
    if can_shut_gate and plan.is_full and not (ready.exact_repeats or ready.request.watch):
        plan, extra_repeats = await raise_repeats(sql, agent.id, ready.content, plan)
    new = runs.NewRun(
        company=caller.company,
        agent=agent.id,
        snapshot=snapshot,
        arm=ready.other_agent or snapshot,
        model=ready.model,
        labels=ready.request.labels,
        tests=plan.tests,
        options=ready.options,
        counts_for_gate=ready.counts_for_gate,
        can_shut_gate=can_shut_gate,
        max_running=ready.max_running,
        admitted=takes_slot and active is None,
        started_by=caller.name,
        check=check,
        datasets=plan.datasets,
        agent_digest=ready.agent_digest,
        extra_repeats=extra_repeats,
        regression=ready.live.regression if ready.live else None,
        live_tests=ready.live.tests if ready.live else (),
    )
    run_id = await runs.add_run(sql, new)
    await caller.audit(sql, "run.started", agent.name, run_id=run_id, content_hash=ready.content.content_hash)
    return run_id


@needs("runs:write")
async def start_run(caller: Caller, name: str, request: RunRequest) -> Run:
    """Start a run. With a `document`, an unknown agent is created, with no draft, so it answers nobody."""
    db = caller.services.db
    agent = await agents.find_agent(db, caller.company, name)
    content = await draft_or_posted_content(caller, name, agent, request.document)
    request = await select_last_failed(caller, agent, content, request)
    content = await apply_overrides(caller, name, agent, content, request)
    release = (
        None
        if request.release is None
        else await resolve_ref(db, await find_agent(caller, db, name), str(request.release))
    )
    ready = await prepare_run(caller, agent, content, request, release.snapshot if release else None)
    return await launch(caller, name, await add_live_comparison(caller, agent, ready))


async def launch(caller: Caller, name: str, ready: ReadyRun) -> Run:
    return (await launch_together(caller, name, [ready]))[0]


async def launch_together(caller: Caller, name: str, ready: Sequence[ReadyRun]) -> list[Run]:
    """Queue all these runs of one document, or none of them."""
    services = caller.services
    async with services.transaction() as sql:
        is_posted = ready[0].request.document is not None
        agent = await (lock_or_create(caller, sql, name) if is_posted else find_agent(caller, sql, name, lock=True))
        queued = [await find_run(caller, sql, await enqueue(caller, sql, agent, each)) for each in ready]
    services.signals.wake_workers()
    for run in queued:
        log_run_queued(run.public_id)
    return [present_run(run, caller) for run in queued]


@needs("runs:write")
async def cancel_run(caller: Caller, run_id: str) -> Run:
    """Cancel the run, which has ended when this returns. One that had already ended stays as it is."""
    services = caller.services
    run = await find_run(caller, services.db, run_id)
    async with progress.change_run(services, run.id) as change:
        if change and change.run.finished_at is None:
            await change.cancel(f"Cancelled by {caller.name}.")
            await caller.audit(change.sql, "run.cancelled", run.agent_name, run_id=run_id)
    return present_run(await find_run(caller, services.db, run_id), caller)


async def _require_allowed_again(caller: Caller, run: StoredRun) -> None:
    """Refuse a retry that makes real calls which only the run's starter, or content since replaced, allowed."""
    if caller.may("data:write"):
        return
    db = caller.services.db
    agent = await find_agent(caller, db, run.agent_name)
    content = await stored_content(caller, run.snapshot, run.content_hash)
    for snapshot in await played_snapshots(db, run.id):
        player = None if snapshot == run.snapshot else (await caller.services.snapshots.open(db, snapshot)).agent
        await require_allowed_calls(caller, agent, content, player=player, is_probe=run.is_probe)


@needs("runs:write")
async def retry_run(caller: Caller, run_id: str) -> Run:
    """Play a finished run's unjudged trials again. It keeps its id, and so its place in the order of runs."""
    services = caller.services
    found = await find_run(caller, services.db, run_id)
    await _require_allowed_again(caller, found)
    async with services.transaction() as sql:
        agent = await find_agent(caller, sql, found.agent_name, lock=True)
        if active := await runs.open_run_of(sql, agent.id):
            raise _busy(agent, active)
        if (run := await queue.lock_run(sql, found.id)) is None:
            raise NotFound(f"There is no run `{run_id}`.")
        await refuse_if_erased(sql, run.snapshot, "be run")
        if run.status == "passed":
            raise Conflict("nothing_to_retry", "This run passed, so no trial could change its verdict.")
        await require_budget(sql, caller.company)
        change = progress.RunChange(services, sql, run)
        await change.reopen()
        await change.save()
        await caller.audit(sql, "run.retried", agent.name, run_id=run_id)
    services.signals.wake_workers()
    log_run_queued(run_id)
    return present_run(run, caller)
