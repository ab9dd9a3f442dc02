"""Calls as an integrator first writes them."""


async def test_a_secret_rotated_with_its_value_alone_keeps_its_endpoint(company):
    problem = await company.call("PUT /v1/secrets/CRM", {"value": "a first value"}, 422)
    assert [fault["pointer"] for fault in problem["errors"]] == ["/endpoint"]
    await company.secret("CRM", "a first value", "https://crm.example")
    rotated = await company.call("PUT /v1/secrets/CRM", {"value": "a second value"})
    assert rotated["endpoint"] == "https://crm.example"


async def test_a_budget_can_be_read_changed_and_sent_back(company):
    read = await company.call("PUT /v1/budget", {"run_tokens": 500})
    changed = read | {"monthly_tokens": 9000}
    assert await company.call("PUT /v1/budget", changed | {"spent": {"tokens": 7}}) == changed


async def test_empty_filters_a_bare_keep_and_repeated_run_ids(company, provider):
    tests = [{"name": "greets", "turns": [{"user": "Hello"}]}]
    await company.call("PUT /v1/agents/shop/draft", {"model": provider.model(), "tests": tests})
    ids = []
    for _ in range(2):
        ids.append((await company.call("POST /v1/agents/shop/runs", status=202))["id"])
        await company.call(f"GET /v1/runs/{ids[-1]}?wait=30")
    first, second = ids

    trials = await company.call(f"GET /v1/runs/{first}/trials?test=&status=")
    assert [trial["test"] for trial in trials["items"]] == ["greets"]
    problem = await company.call(f"GET /v1/runs/{first}/trials?status=green", status=422)
    assert [fault["pointer"] for fault in problem["errors"]] == ["/status"]
    assert (await company.call(f"PUT /v1/runs/{first}/kept"))["kept"]
    repeated = await company.call(f"GET /v1/comparisons?runs={first}&runs={second}")
    assert repeated["items"] == (await company.call(f"GET /v1/comparisons?runs={first},{second}"))["items"] != []
