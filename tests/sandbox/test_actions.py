"""In a trial, actions work on the test's own data or need a mock."""

import json

from tests.support.scripts import HTTP, SEND, call, outcomes, play, results, script, step, tool, turn

CONTACT = {"id": "7", "name": "Ana", "attributes": {"plan": "new"}}


async def play_steps(company, provider, steps, mocks=(), **agent):
    """Plays each step as a tool of that name."""
    scripts = {name: script(turn(call(name), "Done"), contact=CONTACT, mocks=list(mocks)) for name in steps}
    return await play(company, provider, scripts, tools=[tool(name, each) for name, each in steps.items()], **agent)


def get(action, wanted):
    return {"action": f"actions/{action}", "input": {"id": wanted}}


async def test_searches_and_reads_find_only_the_tests_own(company, provider):
    steps = {
        "own": get("contact/get", "7"),
        "found": step("contact/search", query="ana", attributes={"plan": "new"}),
        "not_found": step("contact/search", query="Bo"),
        "talk": step("conversation/get"),
        "talks": step("conversation/search", contact_id="7"),
        "messages": step("message/search", query="messages"),
        "everyones": step("message/search", query="everyones", all_contacts=True),
        "token": step("security/jwt/generate"),
        "other_contact": get("contact/get", "8"),
        "other_talk": get("conversation/get", "8"),
        "other_messages": step("message/search", contact_id="8"),
    }
    trials = await play_steps(company, provider, steps)
    assert outcomes(trials) == {name: "failed" if name.startswith("other") else "passed" for name in steps}
    assert all("only its own" in trial["reason"] for trial in trials.values() if trial["reason"])
    seen = {name: json.loads(results(trial)[0]) for name, trial in trials.items() if not trial["reason"]}
    assert (seen["own"], seen["found"], seen["not_found"]) == (CONTACT, {"items": [CONTACT]}, {"items": []})
    (talk,) = seen["talks"]["items"]
    assert talk.pop("id") != seen["talk"].pop("id")
    assert talk == seen["talk"]
    assert [message["role"] for message in seen["messages"]["items"]] == ["user"]
    assert [message["role"] for message in seen["everyones"]["items"]] == ["user"]
    assert seen["token"]["token"] == "placeholder-for-step-token"


async def test_each_action_that_leaves_needs_a_mock_and_the_offered_one_will_do(company, provider):
    delegated = ["workflow/run", "code/run", "media/process", "monitor/create", "host/refund"]
    delegated += [f"data/record/{verb}" for verb in ("create", "update", "delete", "search")]
    steps = {action.replace("/", "_"): step(action) for action in delegated} | {
        "http": step(HTTP, url=f"{provider.url}/crm"),
        "mcp": step("mcp/tool/call", server="crm", tool="find"),
        "channel": step("conversation/update", channel="sms"),
        "person": step("conversation/update", contact_id="8"),
        "stranger": get("contact/update", "8"),
    }
    agent = {"host": {"url": provider.url}, "mcp_servers": [{"name": "crm", "url": provider.url, "tools": []}]}
    unmocked = await play_steps(company, provider, steps, **agent)
    assert all(trial["status"] == "failed" and "needs a mock" in trial["reason"] for trial in unmocked.values())
    offered = [trial["offered_mock"] for trial in unmocked.values()]
    assert outcomes(await play_steps(company, provider, steps, offered, **agent)) == dict.fromkeys(steps, "passed")
    assert {received.wire for received in provider.received} == {"chat"}


async def test_updates_last_for_the_trial_but_a_change_of_channel_is_never_kept(company, provider):
    change = tool(
        "change",
        step("contact/update", attributes={"plan": "gold"}),
        step("conversation/update", attributes={"topic": "bills"}),
        step("conversation/update", "move", channel="sms"),
    )
    show = tool("show", step(SEND, text="{{ contact.plan }} {{ conversation.topic }} {{ conversation.channel }}"))
    turns = [
        turn(call("show"), reply_match=["^new  test$"]),
        turn(call("change"), "Done"),
        turn(call("show"), reply_match=["^gold bills test$"]),
    ]
    mocks = [{"tool": "change", "step": "move", "output": {}}]
    await play(company, provider, {"t": script(*turns, contact=CONTACT, mocks=mocks, repeat=3)}, tools=[change, show])
    assert (await company.items("/v1/agents/support/runs"))[0]["trials"]["passed"] == 3


async def test_conversation_actions_are_done_in_memory_and_a_mock_does_not_hide_them(company, provider):
    tools = [
        tool("say", step(SEND, text="{{ args.text }}")),
        tool("menu", step("messaging/menu/send", text="Which?", options=["A"])),
        *(tool(verb, step(f"conversation/{verb}")) for verb in ("pause", "ignore", "end")),
    ]
    handed = [{"action": "actions/conversation/transfer", "to": "sales"}]
    scripts = {
        "reply": turn(call("say", text="Hi"), replies={"min": 1, "max": 1}),
        "menu": turn(call("menu"), menu=True),
        "pause": script(turn(call("pause"), "Bye"), turn("Unheard", paused=True, replies={"max": 0})),
        "ignore": script(turn(call("ignore"), lost=True), turn("Hi", lost=False)),
        "end": script(turn(call("end"), "Bye"), turn("Hi")),
        "transfer": turn(call("transfer", to="sales"), "Bye", paused=True, effects=handed),
        "blank": turn(call("say", text=" "), "Hi", effects=[{"action": SEND}]),
        "mocked": script(
            turn(call("say", text="Rude"), "Hi", reply_not_match=["Rude"]), mocks=[{"action": SEND, "output": {}}]
        ),
    }
    trials = await play(company, provider, scripts, tools=tools, builtin_tools=["transfer"])
    assert outcomes(trials) == dict.fromkeys(scripts, "passed") | {"blank": "effects", "mocked": "reply_not_match"}
    assert [each["ended"] for each in trials["end"]["turns"]] == [True, False]


async def test_a_failed_step_ends_its_tool_unless_it_continues_on_error(company, provider):
    request, after = step(HTTP, "get", url="https://crm.test/"), step(SEND, to="office", text="{{ steps.get.status }}")
    tools = [tool("stops", request, after), tool("goes_on", request | {"continue_on_error": True}, after)]
    mocks = [{"action": HTTP, "output": {"status": 404, "data": "gone"}}]
    scripts = {
        "stops": script(turn(call("stops"), "Sorry", effects=[{"action": SEND, "max": 0}]), mocks=mocks),
        "goes on": script(turn(call("goes_on"), "Ok", effects=[{"action": SEND, "match": ["404"]}]), mocks=mocks),
        "unmocked": turn(call("goes_on"), "Ok"),
    }
    trials = await play(company, provider, scripts, tools=tools)
    assert outcomes(trials) == {"stops": "passed", "goes on": "passed", "unmocked": "failed"}
    assert json.loads(results(trials["stops"])[0])["data"] == "gone"
