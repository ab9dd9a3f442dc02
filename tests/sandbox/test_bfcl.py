"""Real users' requests and tool definitions, from the Berkeley Function Calling Leaderboard, as `tool_call` tests."""

import asyncio

import pytest

from tests.support import bfcl
from tests.support.providers import Call, Reply

pytestmark = pytest.mark.skipif(not bfcl.CASES.exists(), reason="The BFCL cases are not beside the checkout")


async def play(company, provider, cases, agents, arguments_for):
    """Each case's trial, with a model that calls its tool with these arguments, or does not call it given None."""

    def answer(received):
        messages = received.body["messages"]
        case = cases[messages[0]["content"].partition("\n")[0]]
        arguments = arguments_for(case)
        if arguments is None or messages[-1]["role"] == "tool":
            return Reply("Done.")
        return Reply(calls=[Call(case.tool["name"], arguments)])

    provider.answers = [answer]
    runs = await asyncio.gather(*(company.run(agent=agent) for agent in agents))
    return {trial["test"]: trial for run in runs for trial in await company.items(f"/v1/runs/{run['id']}/trials")}


async def test_accepted_arguments_pass_and_one_altered_argument_fails(company, provider):
    cases = {case.name: case for case in bfcl.read_cases()}
    agents = {f"bfcl-{n}": each for n, each in enumerate(bfcl.documents(cases.values(), provider.model()))}
    for agent, document in agents.items():
        await company.save(document, agent)

    for choice in (0, -1):
        trials = await play(company, provider, cases, agents, lambda case, choice=choice: case.arguments(choice))
        assert len(trials) == 258
        assert {name: trial["reason"] for name, trial in trials.items() if trial["status"] != "passed"} == {}

    # One case takes no arguments. There the model leaves the call out.
    altered = {name: case.altered() or (None, case.tool["name"]) for name, case in cases.items()}
    assert sum(arguments is None for arguments, _ in altered.values()) == 1
    trials = await play(company, provider, cases, agents, lambda case: altered[case.name][0])
    assert [trial["status"] for trial in trials.values()] == ["failed"] * 258
    assert {name: trial["reason"] for name, trial in trials.items() if altered[name][1] not in trial["reason"]} == {}
