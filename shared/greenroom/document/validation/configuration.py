"""Finds the configuration errors and warnings of a document that could be saved, and the mocks that its tests need."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from greenroom.core.errors import Fault, did_you_mean, pointer_to
from greenroom.core.json_values import strings_in
from greenroom.core.matching.pattern_mistakes import find_mistake
from greenroom.core.origins import origin_of
from greenroom.document.agent.actions import HTTP, action_named
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.providers import STAND_IN_MODEL
from greenroom.document.agent.template_references import TemplateReference, template_references
from greenroom.document.agent.tools import Step
from greenroom.document.base.faults import MOST_FAULTS
from greenroom.document.base.schemas import why_path_is_invalid
from greenroom.document.base.templates import TemplateError, host_paths, paths_in, root_of
from greenroom.document.checks.base import NeedsJudge
from greenroom.document.datasets.datasets import Dataset
from greenroom.document.datasets.evaluations import Evaluation, evaluation_faults
from greenroom.document.suite import ChosenCases, Suite
from greenroom.document.tests.kinds import BaseTest, JudgedTest, Simulation, Test, ToolCallTest
from greenroom.document.validation.always import always_errors, always_warnings
from greenroom.document.validation.datasets import dataset_errors, dataset_warnings, named_evaluation_errors
from greenroom.document.validation.monitors import monitor_errors, monitor_warnings
from greenroom.document.validation.placeholders import placeholder_errors
from greenroom.document.validation.remote_format import own_format_errors
from greenroom.document.validation.state import state_errors, state_warnings
from greenroom.document.validation.suite import shared_mock_errors, shared_mock_warnings, suite_errors, suite_warnings

_GREENROOM_KEY = re.compile(r"\bgr_[\w-]{40,}")
_TIMES = ("now", "system__time", "system__time_utc")
_FIELDS = {
    "contact": ("id", "name", "attributes"),
    "conversation": ("id", "channel", "contact_id", "attributes", "paused"),
}


@dataclass(frozen=True, slots=True)
class SecretState:
    origin: str
    revoked: bool


@dataclass(frozen=True, slots=True)
class NeededMock:
    tool: str
    """The tool's name."""
    step: str | None
    """The step's id, if it has one."""
    action: str | None
    """The step's action. It is null for a tool with no steps, which is mocked whole."""


def why_secret_is_unusable(name: str, origin: str | None, secrets: Mapping[str, SecretState]) -> str | None:
    """Return why this secret cannot be sent to this origin, or None if it can."""
    if origin is None:
        return f"This step sends to no origin, so it cannot use the secret `{name}`."
    if name not in secrets:
        hint = did_you_mean(name, secrets) if secrets else ""
        return f"There is no secret `{name}`. Add it with PUT /v1/secrets/{name}, for the endpoint {origin}.{hint}"
    if secrets[name].revoked:
        return f"The secret `{name}` is revoked. Give it a new value with PUT /v1/secrets/{name}."
    if secrets[name].origin != origin:
        return f"The secret `{name}` was entered for {secrets[name].origin}, so it is not sent to {origin}."
    return None


def _origin_of_use(agent: Agent, use: TemplateReference) -> str | None:
    if use.server or not use.step:
        return origin_of(use.server.url) if use.server else None
    try:
        return agent.origin_for(use.step, agent.variables_in())
    except TemplateError:
        return min(agent.origins_for(use.step), default=None)


def _credential_errors(agent: Agent, secrets: Mapping[str, SecretState], *fields: str) -> Iterator[Fault]:
    for field in fields:
        model = getattr(agent, field)
        if (
            model
            and model.credential
            and (objection := why_secret_is_unusable(model.credential, model.origin, secrets))
        ):
            yield Fault(f"/{field}/credential", objection)


def remote_secret_errors(agent: Agent, secrets: Mapping[str, SecretState], *, in_test: bool) -> Iterator[Fault]:
    if agent.remote is None:
        return
    url, field = agent.remote.destination(in_test=in_test)
    hint = " Give `test_url` its own in `test_headers`." if len(agent.remote.origins_for(field)) > 1 else ""
    for header, value in agent.remote.headers_in(field).items():
        for path in paths_in(value):
            if url and (objection := why_secret_is_unusable(path.removeprefix("secrets."), origin_of(url), secrets)):
                yield Fault(pointer_to("remote", field, header), objection + hint)


def secret_errors(agent: Agent, secrets: Mapping[str, SecretState]) -> Iterator[Fault]:
    """Yield the errors in the secrets that production needs. Those that only tests use must not block a rollback."""
    yield from _credential_errors(agent, secrets, "model", *(["judge_model"] if agent.guardrails.need_judge else []))
    yield from remote_secret_errors(agent, secrets, in_test=False)
    for use in template_references(agent):
        if root_of(use.path) == "secrets":
            name = use.path.removeprefix("secrets.")
            if objection := why_secret_is_unusable(name, _origin_of_use(agent, use), secrets):
                yield Fault(use.pointer, objection)


def secrets_named(agent: Agent) -> set[str]:
    """Return the name of every secret that the agent sends, in production or in tests."""
    models = (agent.model, agent.judge_model, agent.user_model)
    paths = [use.path for use in template_references(agent)]
    if remote := agent.remote:
        for in_test in (False, True):
            headers = remote.headers_in(remote.destination(in_test=in_test)[1])
            paths += [path for value in headers.values() for path in paths_in(value)]
    named = {path.removeprefix("secrets.") for path in paths if root_of(path) == "secrets"}
    return named | {model.credential for model in models if model and model.credential}


def _argument_errors(agent: Agent) -> Iterator[Fault]:
    for use in template_references(agent):
        root, _, rest = use.path.partition(".")
        if root == "args" and rest and use.tool and (objection := why_path_is_invalid(use.tool.parameters, rest)):
            yield Fault(use.pointer, objection)


def _guardrail_errors(agent: Agent) -> Iterator[Fault]:
    for side, rules in (("input", agent.guardrails.input), ("output", agent.guardrails.output)):
        for n, rule in enumerate(rules):
            # A guardrail acts only on a match that is not empty.
            if rule.pattern and (mistake := find_mistake(rule.pattern, may_match_anything=True)):
                yield Fault(pointer_to("guardrails", side, n, "pattern"), mistake)


def configuration_errors(
    agent: Agent,
    tests: Iterable[tuple[int, Test]],
    secrets: Mapping[str, SecretState],
    suite: Suite | None = None,
    cases: Sequence[ChosenCases] = (),
    *,
    may_have_placeholders: bool = True,
) -> list[Fault]:
    """List the errors that stop these tests and cases from running on this agent. Each test comes with its index.

    With no `suite` and no tests, it lists only what would keep the agent from answering, which is all that may stop a
    rollback.
    """
    tests = list(tests)
    only_in_tests = ["user_model"] if agent.guardrails.need_judge else ["judge_model", "user_model"]
    for_tests = _credential_errors(agent, secrets, *only_in_tests) if tests or cases else ()
    errors = chain(secret_errors(agent, secrets), for_tests, _argument_errors(agent), suite_errors(agent, tests))
    if may_have_placeholders:
        errors = chain(errors, placeholder_errors(agent, tests, suite, cases))
    if agent.remote:
        for_tests = remote_secret_errors(agent, secrets, in_test=True) if tests or cases else ()
        errors = chain(
            errors,
            own_format_errors(agent),
            for_tests,
            missing_models(agent, [test for _, test in tests], suite, cases),
        )
    if suite:
        errors = chain(
            errors,
            _guardrail_errors(agent),
            evaluation_faults(agent, suite.evaluations),
            named_evaluation_errors(suite, tests),
            dataset_errors(agent, suite, cases),
            shared_mock_errors(agent, suite.mocks),
            always_errors(agent, suite),
            monitor_errors(agent, suite),
            state_errors(agent, suite, tests, cases),
        )
    return list(islice(errors, MOST_FAULTS))


def _decides_host(use: TemplateReference) -> bool:
    step = use.step
    return bool(step and step.action == HTTP and use.path in host_paths(step.input["url"]))


def _host_warnings(agent: Agent, step: Step, pointer: str) -> Iterator[Fault]:
    deciding = list(host_paths(step.input["url"])) if step.action == HTTP else []
    for environment in (None, *agent.environments) if deciding else ():
        variables = agent.variables_in(environment)
        try:
            agent.origin_for(step, variables)
        except TemplateError as error:
            if all(map(variables.has, deciding)):
                values = f"the environment `{environment}`" if environment else "the default variables"
                yield Fault(pointer, f"With {values}, this step can only fail. {error.detail}")


def _agent_warnings(agent: Agent) -> Iterator[Fault]:
    if agent.model and agent.model.name == STAND_IN_MODEL:
        yield Fault("/model/name", "This is a stand-in for a model, so a pass on it says nothing about a real one.")
    defaults = agent.variables_in()
    for use in template_references(agent):
        root, _, rest = use.path.partition(".")
        if use.pointer == "/system_prompt" and use.path in _TIMES:
            message = (
                f"`{use.path}` changes the system prompt from one message to the next, so the provider cannot cache "
                "it and the model loses its earlier reasoning. Remove it: with `context`, the model is told the time."
            )
            yield Fault(use.pointer, message)
        if root_of(use.path) is None and not use.only_in_cases and not defaults.has(use.path):
            who = "an environment must give it" if _decides_host(use) else "each message must give it"
            yield Fault(use.pointer, f"The variable `{use.path}` has no default, so {who}.")
        elif root == "secrets" and use.step and len(origins := agent.origins_for(use.step)) > 1:
            message = f"A secret goes to one origin only, but environments send this step to {len(origins)}."
            yield Fault(use.pointer, message)
        elif root in _FIELDS and rest and rest.partition(".")[0] not in _FIELDS[root]:
            yield Fault(use.pointer, f"`{use.path}` is read as `{root}.attributes.{rest}`, and is null without it.")
    for t, tool in enumerate(agent.tools):
        for s, step in enumerate(tool.steps):
            yield from _host_warnings(agent, step, pointer_to("tools", t, "steps", s, "input", "url"))
            if action_named(step.action).goes_to == "host" and agent.host is None:
                message = "The document has no `host`, so in production this step can only fail."
                yield Fault(pointer_to("tools", t, "steps", s, "action"), message)
            for place, text in strings_in(step.input, ("tools", t, "steps", s, "input")):
                if _GREENROOM_KEY.search(text):
                    message = "This looks like a Greenroom key. Use a step token (actions/security/jwt/generate)."
                    yield Fault(pointer_to(*place), message)


def warnings(
    agent: Agent, tests: Sequence[Test], datasets: Sequence[Dataset] = (), suite: Suite | None = None
) -> list[Fault]:
    """List the warnings on the agent and on these tests and datasets. `suite` gives them their state and mocks."""
    of_datasets = dataset_warnings(agent, datasets, has_always=bool(suite and suite.always))
    found = chain(_agent_warnings(agent), suite_warnings(agent, tests), of_datasets)
    if suite:
        found = chain(
            found,
            shared_mock_warnings(agent, suite.mocks),
            always_warnings(agent, suite),
            monitor_warnings(agent, suite),
            state_warnings(suite, tests, datasets),
        )
    return list(islice(found, MOST_FAULTS))


def untestable_reasons(agent: Agent) -> list[str]:
    no_test_url = agent.remote and agent.remote.test_url is None
    return (["The remote has no `test_url`, and tests never use `url`."] if no_test_url else []) + [
        f"The MCP server `{server.name}` has no pinned tools, so what the model is offered could change after a test."
        for server in agent.mcp_servers
        if server.tools is None
    ]


def needed_mocks(agent: Agent) -> list[NeededMock]:
    needed = []
    for tool in agent.toolbox.values():
        outward = [NeededMock(tool.name, s.id, s.action) for s in tool.steps if action_named(s.action).goes_to]
        needed += outward if tool.steps else [NeededMock(tool.name, None, None)]
    return needed


def _is_judged(test: BaseTest, evaluations: Mapping[str, Evaluation]) -> bool:
    expects = [expect for _, expect in test.expectations()]
    names = [name for expect in expects for name in expect.evaluation_names]
    names += test.evaluations if isinstance(test, Dataset) else []
    return (
        (isinstance(test, JudgedTest) and bool(test.criteria))
        or (isinstance(test, ToolCallTest) and any(matcher.judge for matcher in test.args.values()))
        or any(isinstance(need, NeedsJudge) for expect in expects for _, need in expect.evidence_needed())
        or any(evaluations[name].operator == "judge" for name in names if name in evaluations)
    )


def missing_models(
    agent: Agent, tests: Sequence[BaseTest], suite: Suite | None, cases: Sequence[ChosenCases]
) -> Iterator[Fault]:
    evaluations = suite.evaluations_by_name if suite else {}
    if agent.judge_model is None:
        played = [*tests, *(each.dataset for each in cases)]
        played += [suite.always_as_test] if suite and played else []
        if agent.guardrails.need_judge:
            yield Fault("/judge_model", "A guardrail has a `criterion`, so a remote needs `judge_model`.")
        elif judged := next((test for test in played if _is_judged(test, evaluations)), None):
            yield Fault("/judge_model", f"`{judged.name}` is judged, so a remote needs `judge_model`.")
    if agent.user_model is None and (simulation := next((t for t in tests if isinstance(t, Simulation)), None)):
        yield Fault("/user_model", f"`{simulation.name}` is a simulation, so a remote needs `user_model`.")
