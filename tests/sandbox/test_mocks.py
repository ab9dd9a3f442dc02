"""Mocks answer steps in order, and a missing one fails the trial."""

import json

from tests.support.providers import ProviderServer, Raw
from tests.support.scripts import HTTP, SEND, call, outcomes, play, results, script, step, tool, turn

REQUEST = {"method": "POST", "url": "https://crm.test/api/t?v=2", "query": {"q": "x"}, "headers": {"X-Team": "blue"}}
POST = tool("post", step(HTTP, "ticket", **REQUEST, body={"n": "{{ args.n }}"}), result="{{ steps.ticket.data }}")


def answer(data, **fields):
    return {"action": HTTP, "output": {"data": data}, **fields}


async def test_the_first_mock_that_fits_and_is_not_used_up_answers(company, provider):
    whole = {"method": "^POST$", "url": "/api/t", "query.v": "2", "query.q": "x", "headers.x-team": "blue", "body.n": 2}
    latin = {"action": HTTP, "output": {"headers": {"Content-Type": "text/plain; charset=latin-1"}, "data": "ação"}}
    mocks = [
        answer("never", when={"body.n": 9}),
        answer("once", when={"body.n": 1}, times=1),
        answer("fits", when=whole),
        {"tool": "post", "when": {"n": 3}, "output": "whole"},
        {"action": HTTP, "when": {"body.n": 4}, "error": "timeout"},
        latin,
    ]
    calls = [call("post", n=n) for n in (1, 1, 2, 3, 4)]
    trial = (await play(company, provider, {"t": script(turn(*calls, "Done"), mocks=mocks)}, tools=[POST]))["t"]
    assert results(trial) == ["once", "ação", "fits", "whole", '{"error":"timeout"}']
    assert (trial["status"], trial["unused_mocks"]) == ("passed", [0])


async def test_a_missing_mock_fails_at_once_and_the_reason_says_what_differed(company, provider):
    once = turn(call("post", n=1), "Done")
    scripts = {
        "differs": script(once, mocks=[answer(1, when={"body.n": 2})]),
        "used up": script(turn(call("post", n=1), call("post", n=1), "Done"), mocks=[answer(1, times=1)]),
        "long": turn(call("post", n="x" * 9000), "Done"),
        "no steps": turn(call("callers"), "Done"),
        "error": script(once, tool_mocking={"fallback": "error"}),
        "unseen": script(
            turn(call("post"), "Ok", effects=[{"action": HTTP, "max": 0}]), mocks=[{"tool": "post", "output": 1}]
        ),
    }
    trials = await play(company, provider, scripts, tools=[POST, tool("callers")])
    assert outcomes(trials) == dict.fromkeys(scripts, "failed") | {"error": "passed", "unseen": "effects"}
    assert trials["differs"]["reason"].startswith(
        f"Turn 1: the step `ticket` ({HTTP}) of the tool `post` needs a mock and has none. "
        "The nearest mock is mocks/0, but `body.n` is 1, and the mock wants a value equal to 2. A mock to paste: "
    )
    assert len(trials["differs"]["trace"]["calls"]) == 1
    assert "used up (`times` is 1)" in trials["used up"]["reason"]
    assert json.dumps(trials["long"]["offered_mock"], separators=(",", ":")) in trials["long"]["reason"]
    assert trials["no steps"]["offered_mock"] == {"tool": "callers", "output": {}}
    assert "error" in json.loads(results(trials["error"])[0])


async def test_an_offered_mock_holds_what_the_rest_of_the_tool_reads(company, provider):
    chain = tool(
        "chain",
        step(HTTP, url="https://crm.test/ping"),
        step(HTTP, "find", url="https://crm.test/find"),
        step(SEND, to="office", text="{{ steps.find.data.items.0.id }} {{ steps.find.headers.ETag }}"),
        result="{{ steps.find.data.total }}",
    )
    test = script(turn(call("chain"), "Done"))
    offered = (await play(company, provider, {"t": test}, tools=[chain]))["t"]["offered_mock"]
    assert offered["output"]["data"] == {"items": [{"id": "example"}], "total": "example"}
    assert outcomes(await play(company, provider, {"t": test | {"mocks": [offered]}}, tools=[chain])) == {"t": "passed"}


async def test_a_real_call_needs_both_the_tool_and_the_test_to_allow_it(company, provider):
    async with ProviderServer(Raw(200, {"ok": True})) as crm:
        await company.secret("CRM", "crm-secret-value", crm.url)
        request = step(HTTP, url=crm.url + "/{{ args.who }}", headers={"Authorization": "Bearer {{ secrets.CRM }}"})
        cases = {
            "default": ("real", {}),
            "unmarked": ("plain", {"strategy": "none"}),
            "unmarked-fallback": ("plain", {"fallback": "real"}),
            "selected": ("real", {"strategy": "selected", "tools": ["real"]}),
            "real-none": ("real", {"strategy": "none"}),
            "real-fallback": ("real", {"fallback": "real"}),
            "real-unselected": ("real", {"strategy": "selected", "tools": ["plain"]}),
        }
        scripts = {
            name: script(turn(call(called, who=name), "Done"), tool_mocking=mocking)
            for name, (called, mocking) in cases.items()
        }
        tools = [tool("real", request, real_in_tests=True), tool("plain", request)]
        trials = await play(company, provider, scripts, tools=tools)
    real = {name for name in cases if name.startswith("real")}
    assert outcomes(trials) == {name: "passed" if name in real else "failed" for name in cases}
    assert {(each.path[1:], each.headers["Authorization"]) for each in crm.received} == {
        (name, "Bearer crm-secret-value") for name in real
    }
    assert {name for name, t in trials.items() if t["turns"][0]["tool_calls"][0]["steps"][0]["real"]} == real
    assert "`tool_mocking` leaves the tool out" in trials["unmarked"]["reason"]
