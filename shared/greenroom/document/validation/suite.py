"""Whether tests fit the agent that is to play them. A test that names what the agent lacks checks nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence

from greenroom.core.errors import Fault, did_you_mean, pointer_to
from greenroom.core.jsons import as_text
from greenroom.document.agent.actions import HTTP, action_named
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.template_references import template_references
from greenroom.document.agent.tools import Step
from greenroom.document.base.schemas import path_objection
from greenroom.document.base.templates import paths_in, root_of
from greenroom.document.checks.expect import Effect, Expect
from greenroom.document.tests.kinds import BaseTest, Place, Test, ToolCallTest
from greenroom.document.tests.mocks import Mock

Finding = tuple[Place, str]

_JAVASCRIPT_LITERAL = re.compile(r"/.+/[gimsu]{1,5}", re.DOTALL)


class Reach:
    """What mocks and effects cover. Tests repeat them, so each is worked out once."""

    def __init__(self, agent: Agent) -> None:
        self._toolbox = agent.toolbox
        self._actions: dict[tuple[str | None, ...], list[str]] = {}
        self._possible: dict[tuple[str | None, ...], bool] = {}

    def steps_of(self, tool: str | None) -> Iterator[tuple[str, Step]]:
        for name in self._toolbox if tool is None else self._toolbox.keys() & {tool}:
            yield from ((name, step) for step in self._toolbox[name].steps)

    def actions_under(self, mock: Mock) -> list[str]:
        if (key := (mock.tool, mock.step, mock.action)) not in self._actions:
            steps = self.steps_of(mock.tool)
            self._actions[key] = sorted(
                {step.action for tool, step in steps if mock.covers(tool, step.id, step.action)}
            )
        return self._actions[key]

    def can_happen(self, effect: Effect) -> bool:
        if (key := (effect.tool, effect.action, effect.to)) not in self._possible:
            covered = (step for tool, step in self.steps_of(effect.tool) if effect.covers(tool, step.action))
            addressees = (as_text(step.input.get("to") or "contact") for step in covered)
            self._possible[key] = any(effect.to in (None, to) or paths_in(to) for to in addressees)
        return self._possible[key]


def _tool(agent: Agent, place: Place, name: str, paths: Iterable[str] = (), under: Place = ()) -> Iterator[Finding]:
    if name not in agent.toolbox:
        if agent.remote is None:  # A remote has tools of its own, which only its answers name.
            yield place, f"The agent has no tool `{name}`.{did_you_mean(name, agent.toolbox)}"
        return
    for path in paths:
        if objection := path_objection(agent.toolbox[name].parameters, path):
            yield (*under, path), objection


def _literals(place: Place, patterns: Sequence[str]) -> Iterator[Finding]:
    """Patterns such as `/word/i`, which are hardly ever found. Where they are forbidden, that is an unearned pass."""
    for n, pattern in enumerate(patterns):
        if _JAVASCRIPT_LITERAL.fullmatch(pattern):
            yield (*place, n), r"The slashes and flags would be searched for. Write `(?i)word`, or `\/` for a slash."


def _expect_errors(agent: Agent, place: Place, expect: Expect) -> Iterator[Finding]:
    if expect.reply_not_match:
        yield from _literals((*place, "reply_not_match"), expect.reply_not_match.root)
    for n, entry in enumerate(expect.tools_required.root if expect.tools_required else ()):
        at = (*place, "tools_required", n)
        yield from _tool(agent, at, entry.name, entry.args, (*at, "args"))
    for field, check in (("tools_forbidden", expect.tools_forbidden), ("tools_order", expect.tools_order)):
        for n, name in enumerate(check.root if check else ()):
            yield from _tool(agent, (*place, field, n), name)
    for n, effect in enumerate(expect.effects.root if expect.effects else ()):
        if effect.tool is not None:
            yield from _tool(agent, (*place, "effects", n, "tool"), effect.tool)
        yield from _literals((*place, "effects", n, "not_match"), effect.not_match)
        if effect.min == 0 and effect.max is None and not (effect.match or effect.each_match or effect.not_match):
            yield (*place, "effects", n), "Any number of steps is at least 0, so it can never fail. Give `max` too."


def _mock_errors(agent: Agent, reach: Reach, place: Place, mock: Mock) -> Iterator[Finding]:
    if mock.tool in agent.builtin_tools:
        yield (*place, "tool"), f"`{mock.tool}` is built in, and is never mocked."
    elif agent.remote and mock.tool is not None and mock.tool not in agent.toolbox and not mock.answers_whole_tool:
        yield place, f"The document has no tool `{mock.tool}`. A remote's own is mocked whole, by `tool` alone."
    elif mock.tool is not None and (mock.answers_whole_tool or mock.tool not in agent.toolbox):
        yield from _tool(agent, (*place, "tool"), mock.tool, mock.when, (*place, "when"))
    else:
        actions = reach.actions_under(mock)
        if mock.step is not None and not actions:
            ids = (step.id for _, step in reach.steps_of(mock.tool) if step.id and step.id != mock.step)
            yield (*place, "step"), f"No such step has the id `{mock.step}`.{did_you_mean(mock.step, ids)}"
        for action in actions:
            if action == HTTP and (objection := mock.objection_as_response()):
                yield (*place, "output"), objection
            fields = model.model_fields if (model := action_named(action).input) else None
            for path in mock.when:
                if fields and (head := path.partition(".")[0]) not in fields:
                    yield (*place, "when", path), f"The step's input has no `{head}`.{did_you_mean(head, fields)}"


def fit_errors(agent: Agent, reach: Reach, test: BaseTest, prompt_variables: Iterable[str] = ()) -> Iterator[Finding]:
    if test.environment is not None and test.environment not in agent.environments:
        hint = did_you_mean(test.environment, agent.environments)
        yield ("environment",), f"There is no environment `{test.environment}`.{hint}"
    for path in prompt_variables:
        if not test.variables_over(agent.variables_in(test.environment)).has(path):
            yield ("variables",), f"The prompt's variable `{path}` has no value in the test `{test.name}`."
    if isinstance(test, ToolCallTest):
        yield from _tool(agent, ("tool",), test.tool, test.args, ("args",))
    for place, expect in test.expectations():
        yield from _expect_errors(agent, place, expect)
    for n, mock in enumerate(test.mocks):
        yield from _mock_errors(agent, reach, ("mocks", n), mock)
    for n, name in enumerate(test.tool_mocking.tools):
        yield from _tool(agent, ("tool_mocking", "tools", n), name)


def suite_errors(agent: Agent, tests: Iterable[tuple[int, Test]]) -> Iterator[Fault]:
    uses = (use for use in template_references(agent) if use.in_prompt and not use.only_in_cases)
    in_prompts = dict.fromkeys(use.path for use in uses if not root_of(use.path))
    without_default = [path for path in in_prompts if not agent.variables_in().has(path)]
    reach = Reach(agent)
    for number, test in tests:
        for place, message in fit_errors(agent, reach, test, without_default):
            yield Fault(pointer_to("tests", number, *place), message)


def fit_warnings(agent: Agent, reach: Reach, test: BaseTest) -> Iterator[Finding]:
    if test.clock and test.clock.utcoffset() and agent.timezone is None:
        yield ("clock",), "The document has no `timezone`, so this clock keeps its offset but production uses UTC."
    for place, expect in test.expectations():
        for n, effect in enumerate(expect.effects.root if expect.effects else ()):
            if not reach.can_happen(effect):
                yield (
                    (*place, "effects", n),
                    "No step of this agent fits this effect, so its result is always the same.",
                )
        if expect.reply_match:
            yield from _literals((*place, "reply_match"), expect.reply_match.root)
    for n, mock in enumerate(test.mocks):
        if not mock.answers_whole_tool and not reach.actions_under(mock):
            yield ("mocks", n), "No step of this agent fits this mock, so it will never be used."


def suite_warnings(agent: Agent, tests: Sequence[Test]) -> Iterator[Fault]:
    reach = Reach(agent)
    for number, test in enumerate(tests):
        for place, message in fit_warnings(agent, reach, test):
            yield Fault(pointer_to("tests", number, *place), message)
