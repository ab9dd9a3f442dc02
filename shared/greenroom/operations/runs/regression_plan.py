"""Plans a full run's comparison with the live release."""

from dataclasses import dataclass, replace

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault
from greenroom.document.agent.agent import Agent
from greenroom.document.snapshots.fingerprints import shared_tests
from greenroom.document.validation.configuration import untestable_reasons
from greenroom.operations.agents.content import Content, find_errors
from greenroom.operations.agents.gate import against_live_for
from greenroom.operations.base.access import Caller
from greenroom.operations.runs.planning import Plan, require_within_limit
from greenroom.operations.runs.regression_progress import PLAYING
from greenroom.store.agents import agents
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.runs.regressions import Regression
from greenroom.store.runs.trials import PlannedTest
from greenroom.verdicts.status import passes_needed


@dataclass(frozen=True, slots=True)
class LiveSide:
    agent: Agent
    regression: Regression
    tests: list[PlannedTest]
    """Empty where no comparison can be made."""


def _raise_repeats(plan: Plan, shared: set[str], repeat: int) -> list[PlannedTest]:
    rates = {number: test.min_pass_rate for number, test in plan.chosen_tests}
    rates |= {each.first_number + n: each.dataset.min_pass_rate for each in plan.chosen_cases for n in each.cases}
    return [
        replace(test, planned=repeat, needed=passes_needed(repeat, rates[test.number]))
        if test.name in shared and test.planned < repeat
        else test
        for test in plan.tests
    ]


async def plan_live_side(
    caller: Caller, agent: StoredAgent | None, content: Content, plan: Plan
) -> tuple[Plan, LiveSide] | None:
    """Return the run's plan with its repeats raised, and the trials that the live release is to play.

    Return None if the gate asks for no comparison.
    """
    if (wanted := against_live_for(agent, content)) is None:
        return None
    assert agent and agent.live and agent.live_release_id and agent.live_release_number
    db, number = caller.services.db, agent.live_release_number
    player, part = (await caller.services.snapshots.open(db, agent.live)).agent, await agents.suite_part(db, agent.live)
    uncounted = {each.position for each in plan.datasets if each.report_only}
    counted = {test.name for test in plan.tests if test.dataset not in uncounted}
    shared = counted & await offload(
        len(part) + len(content.suite_part), lambda: shared_tests(part, content.suite_part)
    )
    regression = Regression(agent.live_release_id, number, wanted.max_drop, len(shared), len(counted - shared), PLAYING)
    obstacles = [*untestable_reasons(player), *(each.message for each in await find_errors(caller, player))]
    if obstacles or not shared:
        why = f"It cannot be played: {obstacles[0]}" if obstacles else "It shares no unchanged test with this content."
        summary = f"Inconclusive against release {number}. {why} To publish with no comparison, give a `force_reason`."
        return plan, LiveSide(player, replace(regression, summary=summary), [])
    if len(shared) > limits.SHARED_TESTS:
        message = f"{len(shared):,} tests and cases would be compared. The limit is {limits.SHARED_TESTS:,}."
        raise BadInput("too_many_trials", [Fault("/gate/against_live", message)])
    own = _raise_repeats(plan, shared, wanted.repeat)
    live = [replace(test, dataset=None, arm=agent.live) for test in own if test.name in shared]
    require_within_limit([*own, *live], "/gate/against_live")
    regression = replace(regression, live_trials={"pending": sum(test.planned for test in live)})
    return replace(plan, tests=own), LiveSide(player, regression, live)
