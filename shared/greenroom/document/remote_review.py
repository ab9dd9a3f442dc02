"""The models that a remote's document must name, since a remote can neither judge nor play the user."""

from collections.abc import Iterator, Mapping, Sequence

from greenroom.core.errors import Fault
from greenroom.document.agent import Agent
from greenroom.document.datasets import Dataset
from greenroom.document.evaluations import Evaluation
from greenroom.document.suite import ChosenCases, Suite
from greenroom.document.tests import BaseTest, JudgedTest, Simulation, ToolCallTest


def _is_judged(test: BaseTest, evaluations: Mapping[str, Evaluation]) -> bool:
    expects = [expect for _, expect in test.expectations()]
    arguments = [entry.args for expect in expects if expect.tools_required for entry in expect.tools_required.root]
    arguments += [test.args] if isinstance(test, ToolCallTest) else []
    names = [name for expect in expects for name in expect.evaluation_names]
    names += test.evaluations if isinstance(test, Dataset) else []
    return (
        (isinstance(test, JudgedTest) and bool(test.criteria))
        or any(expect.judge and expect.judge.root for expect in expects)
        or any(matcher.judge for matchers in arguments for matcher in matchers.values())
        or any(evaluations[name].operator == "judge" for name in names if name in evaluations)
    )


def missing_models(
    agent: Agent, tests: Sequence[BaseTest], suite: Suite | None, cases: Sequence[ChosenCases]
) -> Iterator[Fault]:
    evaluations = suite.evaluations_by_name if suite else {}
    if agent.judge_model is None:
        played = (*tests, *(each.dataset for each in cases))
        if agent.guardrails.need_judge:
            yield Fault("/judge_model", "A guardrail has a `criterion`, so a remote needs `judge_model`.")
        elif judged := next((test for test in played if _is_judged(test, evaluations)), None):
            yield Fault("/judge_model", f"`{judged.name}` is judged, so a remote needs `judge_model`.")
    if agent.user_model is None and (simulation := next((t for t in tests if isinstance(t, Simulation)), None)):
        yield Fault("/user_model", f"`{simulation.name}` is a simulation, so a remote needs `user_model`.")
