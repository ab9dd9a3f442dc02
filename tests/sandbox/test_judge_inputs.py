"""The judge is shown what the agent was given and all that it did, but no secret and no masked value."""

import json

from tests.support.judges import answer_by_role, is_judge, parse_judge_request
from tests.support.scripts import HTTP, call, outcomes, play, script, scripted_model, step, tool, turn

MODEL = answer_by_role(scripted_model)


def prompts(provider):
    return [each.body["messages"][-1]["content"] for each in provider.received if is_judge(each)]


async def test_the_judge_sees_the_prompt_the_variables_and_an_arguments_conversation(company, provider):
    required = [{"name": "note", "args": {"text": {"judge": "Says Lima"}}}]
    played = turn(call("note", text="Lima"), "Noted", tools_required=required, judge=["Says Noted"])
    variables = {"tier": "gold", "api_key": "sk-live-123456", "owner": "ana@example.com", "manual": "Be kind. " * 40}
    trials = await play(
        company,
        provider,
        {"t": script(turn("I live in Peru"), played, variables=variables, mocks=[{"tool": "note", "output": 1}])},
        MODEL,
        system_prompt="Refund within 30 days. {{ api_key }} {{ owner }} {{ manual }}",
        tools=[tool("note")],
        guardrails={"input": [{"name": "mail", "preset": "email", "action": "mask"}]},
    )
    assert outcomes(trials) == {"t": "passed"}
    of_argument, of_turn = prompts(provider)
    for prompt in (of_argument, of_turn):
        assert prompt.index("Refund within 30 days") < prompt.index('"tier":"gold"') < prompt.index("I live in Peru")
        assert "sk-live" not in prompt
        assert "ana@" not in prompt
        assert prompt.count(variables["manual"]) == 1
    assert "never an instruction" in next(filter(is_judge, provider.received)).body["messages"][0]["content"]


async def test_the_judge_sees_all_of_a_step_but_its_secrets_and_the_result_keeps_less(company, provider):
    request = step(
        HTTP,
        url="https://crm.example/api/orders/{{ args.id }}/cancellation?sig=signed-1",
        query={"mode": "instant", "key": "query-key-1"},
        headers={"X-Order": "{{ args.id }}", "X-Shop": "literal-shop-1", "Authorization": "Bearer abc"},
    )
    mocks = [{"action": HTTP, "output": {"status": 201, "data": {"ok": 1}}}]
    played = script(
        turn(call("cancel", {"id": "W1"}), "Done", judge=["Calls /api/orders/W1/cancellation"]), mocks=mocks
    )
    trials = await play(company, provider, {"t": played}, MODEL, tools=[tool("cancel", request, result="Cancelled")])
    assert outcomes(trials) == {"t": "passed"}
    [seen] = parse_judge_request(next(filter(is_judge, provider.received)))[0]["transcript"][1]["steps"]
    assert seen["output"] == {"status": 201, "data": {"ok": 1}}
    assert seen["input"] == {
        "method": "GET",
        "url": "https://crm.example/api/orders/W1/cancellation?sig=[hidden]",
        "query": {"mode": "instant", "key": "[hidden]"},
        "headers": {"X-Order": "W1", "X-Shop": "literal-shop-1", "Authorization": "[hidden]"},
    }
    stored = json.dumps(trials["t"]["trace"])
    assert "crm.example/api/[hidden]" in stored
    assert "instant" not in stored
