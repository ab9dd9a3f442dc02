"""Validation reports configuration errors, warnings and the gate, and saves nothing."""

HTTP = "actions/network/http/request/send"
MODEL = {"name": "openai/gpt-5-mini", "credential": "OPENAI"}
VALIDATE = "POST /v1/agents/support/validate"


def register(**request):
    parameters = {"properties": {"reason": {"type": "string"}}}
    return {"name": "register", "parameters": parameters, "steps": [{"id": "s", "action": HTTP, "input": request}]}


def assert_told(faults, expected):
    told = {fault["pointer"]: fault["message"] for fault in faults}
    assert told.keys() == expected.keys()
    assert {pointer: told[pointer] for pointer, words in expected.items() if words not in told[pointer]} == {}


async def test_configuration_errors_save_but_stop_a_run_and_a_release(company):
    await company.secret("CRM", "crm-secret-value", "https://other.example")
    test = {
        "name": "a",
        "environment": "stage",
        "mocks": [{"tool": "registr", "output": 1}, {"tool": "register", "step": "t", "output": {}}],
        "turns": [{"user": "Hi", "expect": {"tools_forbidden": ["regsiter"]}}],
    }
    tool = register(url="https://crm.example/{{ args.raeson }}", headers={"X-Key": "{{ secrets.CRM }}"})
    await company.save({"model": MODEL, "system_prompt": "{{ shop }}", "tools": [tool], "tests": [test]})
    expected = {
        "/model/credential": "no secret `OPENAI`",
        "/tools/0/steps/0/input/headers/X-Key": "entered for https://other.example",
        "/tools/0/steps/0/input/url": "Did you mean `reason`?",
        "/tests/0/environment": "no environment",
        "/tests/0/variables": "`shop`",
        "/tests/0/mocks/0/tool": "Did you mean `register`?",
        "/tests/0/mocks/1/step": "No such step",
        "/tests/0/turns/0/expect/tools_forbidden/0": "Did you mean `register`?",
    }
    assert_told((await company.call(VALIDATE))["errors"], expected)
    assert_told((await company.call("POST /v1/agents/support/runs", {}, 422))["errors"], expected)
    assert (await company.publish(status=422, force_reason="urgent"))["code"] == "invalid_config"


async def test_a_posted_document_gets_warnings_mocks_and_the_gate_and_is_not_saved(company):
    await company.secret("OPENAI", "openai-secret-value", "openai")
    document = {
        "model": MODEL,
        "variables": {"crm": "crm.example"},
        "tools": [register(url="{{ crm }}/x", body={"a": "{{ order }}", "b": "gr_" + "a" * 43}), {"name": "own"}],
        "mcp_servers": [{"name": "wiki", "url": "https://wiki.example"}],
        "tests": [{"name": "a", "clock": "2027-01-08T18:30:00-03:00", "turns": [{"user": "Hi"}]}],
    }
    result = await company.call(VALIDATE, {"document": document})
    expected = {
        "/tools/0/steps/0/input/url": "can only fail",
        "/tools/0/steps/0/input/body/a": "no default",
        "/tools/0/steps/0/input/body/b": "Greenroom key",
        "/tests/0/clock": "production uses UTC",
    }
    assert_told(result["warnings"], expected)
    assert (result["errors"], result["testable"], result["gate"]["open"]) == ([], False, False)
    assert [(mock["tool"], mock["step"]) for mock in result["needs_mocks"]] == [("register", "s"), ("own", None)]
    await company.call("GET /v1/agents/support", status=404)
    assert (await company.save(document))["content_hash"] == result["content_hash"]


async def test_an_effect_that_can_never_fail_is_an_error(company):
    await company.secret("OPENAI", "model-secret-value", "openai")
    effects = [{"action": HTTP, "min": 0} | more for more in ({}, {"max": 1}, {"not_match": ["refund"]})]
    test = {"name": "a", "turns": [{"user": "Hi", "expect": {"effects": effects}}]}
    await company.save({"model": MODEL, "tools": [register(url="https://crm.example")], "tests": [test]})
    assert_told((await company.call(VALIDATE))["errors"], {"/tests/0/turns/0/expect/effects/0": "never fail"})


async def test_a_forbidden_pattern_written_as_a_javascript_literal_is_an_error(company):
    await company.secret("OPENAI", "model-secret-value", "openai")
    patterns = ["/sorry/i", r"\/docs\/i", r"\/orders/"]
    expect = {"reply_not_match": patterns, "effects": [{"action": HTTP, "not_match": patterns}]}
    test = {"name": "a", "turns": [{"user": "Hi", "expect": expect}]}
    await company.save({"model": MODEL, "tools": [register(url="https://crm.example")], "tests": [test]})
    places = ("reply_not_match/0", "effects/0/not_match/0")
    told = {f"/tests/0/turns/0/expect/{place}": "(?i)sorry" for place in places}
    assert_told((await company.call(VALIDATE))["errors"], told)
