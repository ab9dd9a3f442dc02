"""ElevenLabs' three types of test as Greenroom's: `next_reply`, `tool_call` and `simulation`."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from greenroom.api.convai import rules
from greenroom.api.convai.agent_translation import BUILT_IN, SYSTEM
from greenroom.api.convai.rules import Rule, Target, ToolMock
from greenroom.api.convai.wire import DynamicVariables, Wire, at, read, refuse
from greenroom.core.errors import pointer_to
from greenroom.core.jsons import JsonObject, loads
from greenroom.document.agent.tools import BUILTIN_TOOLS
from greenroom.document.base.strict import Label, Text

Targets = Mapping[str, Target]
TYPES = {"next_reply": "llm", "script": "llm", "tool_call": "tool", "simulation": "simulation"}
"""ElevenLabs' name for each of Greenroom's."""


class Call(Wire):
    echoed = "type tool_id tool_has_been_called tool_details"
    request_id: str
    tool_name: str
    params_as_json: str


class Result(Wire):
    echoed = (
        "type tool_id tool_name tool_has_been_called tool_latency_secs error_type raw_error_message result is_blocked "
        "integration_id credential_id integration_connection_id"
    )
    request_id: str
    result_value: str
    is_error: bool = False


class Entry(Wire):
    echoed = (
        "time_in_call_secs agent_metadata multivoice_message feedback llm_override producing_llm llm_usage id "
        "conversation_turn_metrics rag_retrieval_info interrupted ignored_as_backchannel platform_event reasoning "
        "original_message source_medium source_event_id used_static_kb_document_ids user_identifier "
        "created_at_unix_ms triggered_guardrails"
    )
    role: Literal["user", "agent"]
    message: str = ""
    tool_calls: list[Call] = []
    tool_results: list[Result] = []


class AnyTest(Wire):
    echoed = "id type from_conversation_metadata conversation_initiation_source"
    name: Label
    parent_folder_id: Label | None = None
    chat_history: list[Entry] = Field([], max_length=200)
    dynamic_variables: DynamicVariables = {}
    environment: str = "production"


class Example(Wire):
    echoed = "type"
    response: Text


class LlmTest(AnyTest):
    success_condition: Text
    success_examples: list[Example] = Field([], max_length=5)
    failure_examples: list[Example] = Field([], max_length=5)


class ReferencedTool(Wire):
    id: Label
    type: Literal["system", "webhook", "client"]


class WantedCall(Wire):
    referenced_tool: ReferencedTool
    parameters: list[Rule] = []
    verify_absence: bool = False


class ToolTest(AnyTest):
    echoed = f"{AnyTest.echoed} success_condition success_examples failure_examples"
    tool_call_parameters: WantedCall
    check_any_tool_matches: bool = False


class MockConfig(Wire):
    mocking_strategy: Literal["none", "all", "selected"] = "none"
    mocked_tool_ids: list[Label] = []
    fallback_strategy: Literal["raise_error", "call_real_tool"] = "raise_error"


class SimulationTest(AnyTest):
    simulation_scenario: Text
    success_condition: str = ""
    success_conditions: list[Text] = Field([], max_length=30)
    simulation_max_turns: int = Field(5, ge=1, le=50)
    simulation_environment: str = ""
    evaluation_model: str = ""
    simulated_user_model: str = ""
    tool_mock_config: MockConfig = MockConfig()
    tool_mock_overrides: dict[Label, list[ToolMock]] = {}


_TYPES: dict[str, type[AnyTest]] = {"llm": LlmTest, "tool": ToolTest, "simulation": SimulationTest}


def type_of(sent: JsonObject) -> str:
    implied = "simulation" if sent.get("simulation_scenario") else "tool" if sent.get("tool_call_parameters") else "llm"
    if (kind := str(sent.get("type") or implied)) not in _TYPES:
        refuse("/type", "Use one of: llm, tool, simulation.")
    return kind


def tool_ids_in(sent: JsonObject) -> set[str]:
    referenced = at(sent, "tool_call_parameters", "referenced_tool", "id")
    mocked = [*(at(sent, "tool_mock_config", "mocked_tool_ids") or ()), *(sent.get("tool_mock_overrides") or ())]
    return {*mocked, *([referenced] if referenced else [])}


def _past_call(call: Call, result: Result | None, pointer: str) -> JsonObject:
    try:
        args = loads(call.params_as_json.strip() or "{}")
    except ValueError:
        args = None
    if not isinstance(args, dict):
        refuse(f"{pointer}/params_as_json", "Expected a JSON object, written as a string.")
    if result is None:
        refuse(f"{pointer}/request_id", "The history has no result for this call, and a model needs one.")
    told = {"error": result.result_value} if result.is_error else result.result_value
    return {"name": BUILT_IN.get(call.tool_name, call.tool_name), "args": args, "result": told}


def _history(entries: list[Entry]) -> Iterator[JsonObject]:
    """A result may stand in its call's entry or in a later one, and an id may be used again."""
    results: dict[str, list[Result]] = {}
    for entry in entries:
        for result in entry.tool_results:
            results.setdefault(result.request_id, []).append(result)
    for number, entry in enumerate(entries):
        # There, the message comes before its entry's calls. In one message of ours it would come after them.
        if entry.message.strip():
            yield {"role": entry.role, "text": entry.message}
        calls = []
        for n, call in enumerate(entry.tool_calls):
            waiting = results.get(call.request_id)
            pointer = f"/chat_history/{number}/tool_calls/{n}"
            calls.append(_past_call(call, waiting.pop(0) if waiting else None, pointer))
        if calls:
            yield {"role": entry.role, "tool_calls": calls}
    if orphans := [request_id for request_id, left in results.items() if left]:
        refuse("/chat_history", f"The result `{orphans[0]}` answers no call.")


def _tool_call(test: ToolTest, tools: Targets) -> JsonObject:
    wanted = test.tool_call_parameters
    tool_id = wanted.referenced_tool.id
    if wanted.referenced_tool.type == "system":
        if (name := tool_id.removeprefix(SYSTEM)) not in BUILT_IN:
            refuse("/tool_call_parameters/referenced_tool/id", f"Greenroom does not support the system tool `{name}`.")
        tool_id = SYSTEM + name
    # An id that names none of the agent's tools stays as it is, so that a run is refused.
    tool = tools.get(tool_id, Target(tool_id))
    asked = [rule for rule in wanted.parameters if not (wanted.verify_absence and rule.eval.type == "anything")]
    return {
        "type": "tool_call",
        "tool": tool.name,
        "args": ({} if wanted.verify_absence else tool.implied)
        | rules.matchers(asked, tool, "/tool_call_parameters/parameters"),
        "absent": wanted.verify_absence,
        "only_call": not test.check_any_tool_matches,
        # These tests have no mocks, and a call of another tool is not in itself a failure.
        "tool_mocking": {"fallback": "error"},
    }


def _simulation(test: SimulationTest, tools: Targets, known: Targets) -> JsonObject:
    older = [test.success_condition] if test.success_condition.strip() else []
    if not (criteria := list(dict.fromkeys([*test.success_conditions, *older]))):
        refuse("/success_conditions", "A simulation needs `success_conditions` or `success_condition`.")
    config, overrides = test.tool_mock_config, []
    for tool_id, sent in test.tool_mock_overrides.items():
        pointer = pointer_to("tool_mock_overrides", tool_id)
        if tool_id.startswith(SYSTEM):
            refuse(pointer, "A system tool is built in, and is never mocked.")
        # A test serves many agents, so it may mock a tool that this one lacks. A mistyped id is refused by the run.
        if tool_id in tools or tool_id not in known:
            overrides += rules.mocks(sent, tools.get(tool_id, Target(tool_id)), pointer)
    mocking: JsonObject = {"strategy": config.mocking_strategy}
    if config.mocking_strategy == "selected":
        chosen = [tools[each].name for each in config.mocked_tool_ids if each in tools]
        mocking = {"strategy": "selected", "tools": chosen} if chosen else {"strategy": "none"}
    models = {"judge_model_name": test.evaluation_model, "user_model_name": test.simulated_user_model}
    return {
        "type": "simulation",
        **{field: name for field, name in models.items() if name},
        "scenario": test.simulation_scenario,
        "criteria": criteria,
        "max_turns": test.simulation_max_turns,
        "mocks": overrides,
        "tool_mocking": mocking | {"fallback": "error" if config.fallback_strategy == "raise_error" else "real"},
    }


def translate_test(sent: JsonObject, tools: Targets, known: Targets) -> JsonObject:
    """`tools` are those of the agent that is to play it, and `known` all the company's."""
    test = read(_TYPES[type_of(sent)], sent)
    made = {"name": test.name, "history": list(_history(test.chat_history)), "variables": test.dynamic_variables}
    environment = (isinstance(test, SimulationTest) and test.simulation_environment) or test.environment
    if environment not in ("", "production"):
        made["environment"] = environment
    if isinstance(test, ToolTest):
        return made | _tool_call(test, tools)
    if isinstance(test, SimulationTest):
        return made | _simulation(test, tools, known)
    assert isinstance(test, LlmTest)
    return made | {
        "type": "next_reply",
        "criteria": [test.success_condition],
        "success_examples": [each.response for each in test.success_examples],
        "failure_examples": [each.response for each in test.failure_examples],
    }


def with_shared_mocks(test: JsonObject, tools: Targets) -> JsonObject:
    """The tools' own mocks come after the test's, since the first that fits answers."""
    if test.get("type") != "simulation":
        return test
    shared = [mock for tool in tools.values() if tool.name not in BUILTIN_TOOLS for mock in tool.shared_mocks]
    return test | {"mocks": [*test.get("mocks", ()), *shared]}
