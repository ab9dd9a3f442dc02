"""A probe plays a suite against broken agents, to find the tests that cannot fail."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Conflict, Fault
from greenroom.core.jsons import JsonObject
from greenroom.core.printable import loggable
from greenroom.document.ablations import paragraphs_of, unexercised_tools
from greenroom.document.agent.agent import Agent
from greenroom.document.base.strict import Label, Strict
from greenroom.document.validation.configuration import remote_secret_errors, secret_errors, untestable_reasons
from greenroom.operations.agents.content import Content, draft_or_posted_content, find_errors, refuse_config_errors
from greenroom.operations.agents.real_calls import require_allowed_calls
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.companies.secrets import secret_states
from greenroom.operations.results.run_results import Run, find_run, find_runs, present_run
from greenroom.operations.results.trial_results import find_trial
from greenroom.operations.runs.labels import Labels
from greenroom.operations.runs.planning import Plan, RunRequest, plan_run
from greenroom.operations.runs.probe_findings import Findings, findings_of, name_in_probe
from greenroom.operations.runs.runs import ReadyRun, launch, max_concurrent_trials
from greenroom.store.agents import agents
from greenroom.store.results.run_lists import RunFilters
from greenroom.store.runs.options import Probe
from greenroom.store.runs.trials import PlannedTest
from greenroom.verdicts.probes import BROKEN, Player

_EXCERPT_CHARACTERS = 80


class ProbeRequest(Strict):
    only: list[Annotated[str, Field(max_length=401)]] | None = Field(None, min_length=1, max_length=limits.TESTS)
    """Names of tests, of datasets, and of cases as `dataset/case`, or globs such as `refund*`."""
    folder: Label | None = None
    """Probe only the tests and datasets in and under this folder."""
    document: JsonObject | None = None
    """Probe this in place of the draft, without saving it."""
    remove_paragraphs: bool = False
    """Also play the real model without each paragraph of the prompt. This spends its tokens."""
    remove_tools: bool = False
    """Also play the real model without each tool. This spends its tokens."""
    labels: Labels = Field(default_factory=dict)
    """Text for people, such as a `branch` and `commit`: up to 20 names, each with up to 200 characters."""


def _excerpt(paragraph: str) -> str:
    line = loggable(" ".join(paragraph.split())[: _EXCERPT_CHARACTERS + 1]).encode(errors="replace").decode()
    return line if len(line) <= _EXCERPT_CHARACTERS else f"{line[:_EXCERPT_CHARACTERS]}…"


def _real_players(agent: Agent, request: ProbeRequest) -> list[Player]:
    asked = [option for option in ("remove_paragraphs", "remove_tools") if getattr(request, option)]
    if asked and agent.remote:
        message = "A remote's prompt and tools are in its own code, so Greenroom cannot remove them."
        raise BadInput("invalid_config", [Fault(f"/{asked[0]}", message)])
    paragraphs = paragraphs_of(agent) if request.remove_paragraphs else []
    _refuse_past(len(paragraphs), limits.TESTS, "agents")
    removals = [Player("without_paragraph", n, excerpt=_excerpt(text)) for n, text in enumerate(paragraphs, 1)]
    removals += [Player("without_tool", tool=name) for name in agent.toolbox if request.remove_tools]
    return [Player("intact"), *removals] if removals else []


def _refuse_past(count: int, limit: int, what: str) -> None:
    if count > limit:
        way_out = "Choose fewer tests with `only` or `folder`, or remove less."
        message = f"This probe would have {count:,} {what}. The limit is {limit:,}. {way_out}"
        raise BadInput("too_many_trials", [Fault("", message)])


def _plan_trials(tests: Sequence[PlannedTest], real: Sequence[Player]) -> list[PlannedTest]:
    """Plan each test, or case, against each agent. A broken agent does the same each time, so it plays once."""
    _refuse_past(len(tests) * (len(BROKEN) + len(real)), limits.TESTS, "pairs of a test and an agent")
    _refuse_past(len(tests) * len(BROKEN) + len(real) * sum(test.planned for test in tests), limits.TRIALS, "trials")
    once = [PlannedTest(t.number, name_in_probe(t.name, Player(kind)), 1, 1) for kind in BROKEN for t in tests]
    return once + [PlannedTest(t.number, name_in_probe(t.name, p), t.planned, t.needed) for p in real for t in tests]


async def _errors(caller: Caller, content: Content, plan: Plan, *, real: bool) -> list[Fault]:
    """Find the errors that keep the probe from running. The broken agents need none of the agent's secrets."""
    agent = content.agent
    errors = await find_errors(caller, agent, plan.chosen_tests, content.suite_part, content.suite, plan.chosen_cases)
    if errors and not real:
        secrets = await secret_states(caller)
        unneeded = {*secret_errors(agent, secrets), *remote_secret_errors(agent, secrets, in_test=True)}
        errors = [fault for fault in errors if fault not in unneeded]
    return [*errors, *(Fault("", reason) for reason in untestable_reasons(agent))]


@needs("runs:write")
async def start_probe(caller: Caller, name: str, request: ProbeRequest) -> Run:
    found = await agents.find_agent(caller.services.db, caller.company, name)
    content = await draft_or_posted_content(caller, name, found, request.document)
    await require_allowed_calls(caller, found, content, is_probe=True)
    agent, size = content.agent, len(content.suite_part) + len(content.agent.system_prompt)
    selection = RunRequest(
        only=request.only,
        folder=request.folder,
        document=request.document,
        labels=request.labels,
        counts_for_gate=False,
    )

    def planned() -> tuple[Plan, Probe]:
        real = _real_players(agent, request)
        plan = plan_run(content.suite, selection if real else selection.model_copy(update={"repeat": 1}))
        probe = Probe(len(plan.tests), [*map(Player, BROKEN), *real], unexercised_tools(agent, content.suite))
        return replace(plan, tests=_plan_trials(plan.tests, real), is_full=False, datasets=[]), probe

    plan, probe = await offload(limits.MIB + size, planned)
    refuse_config_errors(await _errors(caller, content, plan, real=len(probe.agents) > len(BROKEN)))
    cap = max_concurrent_trials(plan, agent)
    return await launch(
        caller,
        name,
        ReadyRun(content, selection, plan, other_agent=None, max_running=cap, is_remote=False, probe=probe),
    )


@needs("data:read")
async def list_probes(caller: Caller, name: str, paging: Paging) -> Page[Run]:
    found = await find_runs(caller, name, paging, RunFilters(probes=True))
    return paging.page([(run.id, present_run(run, caller)) for run in found])


@needs("data:read")
async def get_findings(caller: Caller, run_id: str) -> Findings:
    """Return what the probe found. While it plays, whatever has no verdict yet is `unjudged`."""
    run = await find_run(caller, caller.services.db, run_id)
    if not run.is_probe:
        raise Conflict("not_a_probe", f"The run `{run_id}` is not a probe.")
    return await findings_of(caller.services.db, run)


@needs("data:read")
async def get_player(caller: Caller, trial_id: str) -> Player | None:
    """Return the agent that played a probe's trial, or None if the trial is not a probe's."""
    found = await find_trial(caller, caller.services.db, trial_id)
    return probe.player_of(found.trial.id) if (probe := found.run.options.probe) else None
