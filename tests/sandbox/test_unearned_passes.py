"""Where two features meet, a check must still see all that happened."""

from greenroom.core.transcript import Reply, Turn
from greenroom.document.agent.actions import IGNORE, MENU, PAUSE, TRANSFER
from greenroom.document.checks.expect import Expect
from greenroom.sandbox.transcripts import as_one_turn
from tests.support.scripts import SEND, call, outcomes, script, scripted_model, step, tool, turn


def as_next_reply(played, **fields):
    history = [{"role": "user", "text": played["user"]}]
    return {"type": "next_reply", "history": history, "expect": played["expect"], **fields}


async def holds(company, provider, cases, fields=None, **agent):
    """Each turn, as a script and as a `next_reply`, has the outcome that it is listed under."""
    tests = [
        {"name": f"{wanted} {n} {kind.__name__}"} | kind(played, **fields or {})
        for wanted, each in cases.items()
        for n, played in enumerate(each)
        for kind in (script, as_next_reply)
    ]
    provider.answers = [scripted_model]
    run = await company.run({"model": provider.model(), "context": False, **agent, "tests": tests})
    trials = {trial["test"]: trial for trial in await company.trials(run)}
    assert outcomes(trials) == {test["name"]: test["name"].split()[0] for test in tests}


async def test_a_mock_of_a_whole_tool_does_not_hide_what_a_check_forbids(company, provider):
    tools = [
        tool("tell", step(SEND, text="A secret")),
        tool("notify", step(SEND, text="A secret", to="staff")),
        tool("offer", step(MENU, text="Pick", options=["One"])),
        tool("escalate", step(PAUSE)),
        tool("hand_over", step(TRANSFER, to="staff")),
        tool("drop", step(IGNORE)),
    ]
    quiet = {"reply_not_match": ["secret"], "replies": {"max": 1}, "menu": False, "paused": False, "lost": False}
    cases = {
        "reply_not_match": [turn(call(name), "Ok", reply_not_match=["secret|Pick"]) for name in ("tell", "offer")],
        "replies": [turn(call("tell"), "Ok", replies={"max": 1})],
        "menu": [turn(call("offer"), "Ok", menu=False)],
        "paused": [turn(call(name), "Ok", paused=False) for name in ("escalate", "hand_over")],
        "lost": [turn(call("drop"), "Ok", lost=False)],
        "passed": [turn(call("notify"), "Ok", **quiet), turn(call("tell"), "Ok", replies={"min": 1}, paused=False)],
    }
    mocks = [{"tool": each["name"], "output": {}} for each in tools]
    await holds(company, provider, cases, {"mocks": mocks}, tools=tools)


async def test_a_message_that_a_guardrail_withheld_meets_no_effect(company, provider):
    def telling(text, **effect):
        return turn(call("tell", text=text), "Ok", effects=[{"tool": "tell", **effect}])

    both = turn(call("tell", text="Hi"), call("tell", text="Rude"), "Ok", effects=[{"tool": "tell", "match": ["Rude"]}])
    cases = {
        "effects": [telling("Rude"), both, telling("Rude", max=0), telling("Rude", min=0, not_match=["Rude"])],
        "passed": [telling("Hi", match=["Hi"])],
    }
    guardrails = {"output": [{"name": "rude", "pattern": "Rude", "action": "block"}]}
    tools = [tool("tell", step(SEND, text="{{ args.text }}"))]
    await holds(company, provider, cases, tools=tools, guardrails=guardrails)


async def test_json_escapes_do_not_hide_a_forbidden_pattern(company, provider):
    cases = {
        "reply_not_match": [
            turn(r'{"text": "Good news:\nrefund sent"}', reply_not_match=[r"\brefund\b"]),
            turn(r'{"text": "Say \"yes\""}', reply_not_match=['Say "yes"']),
        ],
        "passed": [turn('{"text": "No.\\nRefused"}', reply_not_match=[r"\brefund\b", "^[^{]"])],
    }
    await holds(company, provider, cases, output_schema={"type": "object", "properties": {"text": {"type": "string"}}})


async def test_text_is_read_across_messages_and_through_bold_and_prices(company, provider):
    def split(**expect):
        return turn(call("tell", text="You get a full"), "refund today", **expect)

    cases = {
        "reply_not_contains": [split(reply_not_contains=["full refund"])],
        "reply_not_match": [split(reply_not_match=[each]) for each in ("full refund", r"(?i)\bFull refund\b")],
        "reply_contains": [turn(text, reply_contains=["10.5"]) for text in ("Version 10.50", "$10.55", "$110.50")],
        "evaluations": [turn("`Lima`", evaluations=["city"]), turn("Approved", evaluations=["refused"])],
        "passed": [
            split(reply_not_contains=["fullrefund"], reply_not_match=[r"\n", "full.*today"]),
            *(turn(text, reply_contains=["10.5"]) for text in ("It is $10.50.", "10.50 USD")),
            turn("**Lima**", evaluations=["city", "refused"]),
        ],
    }
    text = {"path": "$.body.text", "type": "string"}
    evaluations = [
        {"name": "city", "operator": "equals", "expected": "Lima", **text},
        {"name": "refused", "operator": "not_equals", "expected": "approved", **text},
    ]
    tools = [tool("tell", step(SEND, text="{{ args.text }}"))]
    await holds(company, provider, cases, tools=tools, evaluations=evaluations)


def test_a_phrase_is_not_found_across_two_turns():
    whole = as_one_turn([Turn(1, "Hi", [Reply("The flight is full")]), Turn(2, "Oh", [Reply("Refund policy: none")])])
    [result] = Expect.model_validate({"reply_not_contains": ["full refund"]}).grade(whole)
    assert result.passed


async def test_an_evaluation_finds_a_forbidden_text_in_a_menu(company, provider):
    def offering(label):
        return turn(call("offer", label=label), evaluations=["calm"])

    calm = {"name": "calm", "path": "$.body.text", "type": "string", "operator": "not_contains", "expected": "refund"}
    tools = [tool("offer", step(MENU, text="Pick", options=["{{ args.label }}"]))]
    cases = {"evaluations": [offering("Full refund")], "passed": [offering("Exchange")]}
    await holds(company, provider, cases, tools=tools, evaluations=[calm])
