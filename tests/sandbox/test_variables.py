"""A test's variables are filled into its messages and checks, and a check that cannot be filled in is refused."""

import json

from hypothesis import given
from hypothesis import strategies as st

from greenroom.core.transcript import Reply, Turn
from greenroom.document.base.templates import Variables
from greenroom.document.filling import Filler
from greenroom.document.tests.kinds import read_test
from tests.support.judges import answer_by_role, is_simulator
from tests.support.scripts import call, outcomes, script, scripted_model, tool, turn

NO_CODE = {"name": "no_code", "path": "$.body.text", "type": "string", "operator": "not_contains"}
ORDER = {"type": "object", "properties": {"id": {"type": "string"}, "amount": {"type": "number"}}}


def document(provider, tests, **fields):
    named = [{"name": name} | (each if "user" not in each else script(each)) for name, each in tests.items()]
    return {"model": provider.model(), "context": False, "tests": named, **fields}


async def test_variables_are_filled_into_checks(company, provider):
    provider.answers = [answer_by_role(scripted_model)]

    def ordering(arguments, **args):
        played = turn(call("order", arguments), "Ok", tools_required=[{"name": "order", "args": args}])
        return script(played, mocks=[{"tool": "order", "output": 1}])

    absent = {"type": "tool_call", "tool": "order", "absent": True, "args": {"amount": {"equals": "{{ amount }}"}}}
    tests = {
        "reply_not_match default": turn("It is ZX81", reply_not_match=["{{ code }}"]),
        "reply_not_match own": script(
            turn("It is $5 (net)", reply_not_match=["{{code}}"]), variables={"code": "$5 (net) "}
        ),
        "reply_not_match contact": script(
            turn("Hi Ana", reply_not_match=["{{ contact.name }}"]), contact={"name": "Ana"}
        ),
        "reply_match literal": script(turn("1x5", reply_match=["{{ code }}"]), variables={"code": "1.5"}),
        "passed repeated": turn("Bye", reply_match=["^{{ code }}?Bye"]),
        "passed escaped": {"user": "{{ '{{' }}code}}", "expect": {"reply_match": ["^{{ '{{' }}code}}$"]}},
        "passed criterion": turn("It is ZX81", judge=["Says {{ code }}"]),
        "evaluations named": turn("It is ZX81", evaluations=["no_code"]),
        "passed arguments": ordering({"id": "ZX81", "amount": 900}, id="{{ code }}", amount={"equals": "{{ amount }}"}),
        "tools_required other": ordering({"id": "ZX80"}, id="{{ code }}"),
        "tools_required part": ordering({"id": "+55123"}, id="{{ phone }}") | {"variables": {"phone": "+5512"}},
        "reply_not_contains plain": turn("It is zx81", reply_not_contains=["{{ code }}"]),
        "passed mock": script(
            turn(call("order", {"id": "ZX81"}), "Ok"),
            mocks=[{"tool": "order", "when": {"id": "{{ code }}"}, "output": 1}],
        ),
        "tool_call typed": absent
        | {"history": [{"role": "user", "text": turn(call("order", amount=900))["user"]}]}
        | {"mocks": [{"tool": "order", "output": 1}]},
    }
    said = {"said": "It is AB12"}
    datasets = [
        {
            "name": "evaluations own",
            "evaluations": ["no_code"],
            "cases": [{"name": "c", "variables": said | {"code": "AB12"}}],
        },
        {
            "name": "evaluations expected",
            "evaluations": ["no_code"],
            "variables": {"other": "AB12"},
            "cases": [{"name": "c", "variables": said, "expected": {"no_code": "{{ other }}"}}],
        },
        {
            "name": "reply_not_match case",
            "expect": {"reply_not_match": ["{{ code }}"]},
            "variables": {"code": "none"},
            "cases": [{"name": "c", "variables": said | {"code": "AB12"}}],
        },
        {"name": "passed case", "evaluations": ["no_code"], "cases": [{"name": "c", "variables": said}]},
    ]
    run = await company.run(
        document(
            provider,
            tests,
            variables={"code": "ZX81", "amount": 900},
            tools=[tool("order", parameters=ORDER)],
            user_prompt="{{ said }}",
            evaluations=[NO_CODE | {"expected": "{{ code }}"}],
            datasets=datasets,
        )
    )
    trials = {trial["test"]: trial for trial in await company.trials(run)}
    assert len(trials) == len(tests) + len(datasets)
    assert outcomes(trials) == {name: name.split()[0] for name in trials}


async def test_variables_are_filled_into_messages_once_and_unknown_ones_stay_text(company, provider):
    provider.answers = [answer_by_role(scripted_model)]
    variables = {"code": "ZX81", "trick": "{{ code }}", "secrets": {"CRM": "no"}}
    written = "{{ code }} {{ trick }} {{nobody}} {{ secrets.CRM }} {{ '{{' }}code}}"
    filled = "ZX81 {{ code }} {{nobody}} {{ secrets.CRM }} {{code}}"
    past = {"role": "agent", "tool_calls": [{"name": "find", "args": {"id": "{{ code }}"}, "result": written}]}
    tests = {
        "script": script({"user": written}, history=[{"role": "user", "text": written}, past], variables=variables),
        "simulation": {"type": "simulation", "scenario": json.dumps([written]), "criteria": ["Says {{ code }}"]}
        | {"max_turns": 1, "variables": variables},
    }
    run = await company.run(document(provider, tests, system_prompt="Write {{ '{{' }}first_name}}"))
    trials = {trial["test"]: trial for trial in await company.trials(run)}
    assert outcomes(trials) == {"script": "passed", "simulation": "passed"}
    prompt, first, called, result, last = trials["script"]["trace"]["messages"][:5]
    assert (prompt["content"], first["content"], last["content"]) == ("Write {{first_name}}", filled, filled)
    assert filled in result["content"]
    assert json.loads(called["tool_calls"][0]["function"]["arguments"]) == {"id": "ZX81"}
    assert filled in next(filter(is_simulator, provider.received)).body["messages"][0]["content"]


async def test_a_check_that_cannot_be_filled_in_is_saved_but_does_not_run(company, provider):
    wrong = {"cdoe": "Did you mean `code`", "blank": "is empty", "none": "is empty", "many": "an array"}
    wrong |= {"secrets.CRM": "never filled", "now": "but not `now`"}
    tests = {name: turn("Hi", reply_not_match=[f"{{{{ {name} }}}}"]) for name in wrong}
    tests["criterion"] = {"type": "simulation", "scenario": "{{ cdoe }}", "criteria": ["Says {{ cdoe }}"]}
    cases = [
        {"name": "good", "variables": {"own": "x"}},
        {"name": "empty", "variables": {"own": ""}},
        {"name": "mistyped", "variables": {"own": "x"}, "expected": {"no_code": "{{ onw }}"}},
    ]
    await company.save(
        document(
            provider,
            tests,
            variables={"code": "ZX81", "blank": " ", "none": None, "many": ["a"]},
            user_prompt="{{ code }}",
            evaluations=[NO_CODE | {"expected": "{{ own }}"}],
            datasets=[{"name": "d", "evaluations": ["no_code"], "cases": cases}],
        )
    )
    refused = await company.call("POST /v1/agents/support/runs", {}, 422)
    errors = {each["pointer"]: each["message"] for each in refused["errors"]}
    wanted = {f"/tests/{n}/turns/0/expect/reply_not_match/0": text for n, text in enumerate(wrong.values())}
    wanted |= {"/tests/6/criteria/0": "no value", "/datasets/0/cases/1/variables": "is empty"}
    wanted |= {"/datasets/0/cases/2/expected/no_code": "Did you mean `own`"}
    assert (refused["code"], errors.keys()) == ("invalid_config", wanted.keys())
    assert all(text in errors[pointer] for pointer, text in wanted.items())


async def test_a_whole_number_is_filled_in_without_a_fraction(company, provider):
    provider.answers = [scripted_model]
    tests = {"t": script(turn("It is $500", reply_not_contains=["{{ price }}"]), variables={"price": 500.0})}
    assert (await company.trial(document(provider, tests)))["status"] == "failed"


async def test_a_check_that_cannot_fail_once_filled_in_is_refused(company, provider):
    def absent(amount):
        args = {"amount": {"equals": "{{ amount }}"}}
        history, variables = [{"role": "user", "text": "Hi"}], {"amount": amount}
        return {
            "type": "tool_call",
            "tool": "order",
            "absent": True,
            "args": args,
            "history": history,
            "variables": variables,
        }

    tests = {"number": absent(900), "text": absent("900")}
    tests |= {f"item {v!r}": script(turn("Hi", evaluations=["ids"]), variables={"id": v}) for v in ("7", 7)}
    ids = {"name": "ids", "path": "$.body.ids", "type": "array", "operator": "not_contains", "expected": "{{ id }}"}
    schema = {"type": "object", "properties": {"ids": {"type": "array", "items": {"type": "string"}}}}
    await company.save(
        document(provider, tests, tools=[tool("order", parameters=ORDER)], evaluations=[ids], output_schema=schema)
    )
    refused = await company.call("POST /v1/agents/support/runs", {}, 422)
    assert [each["pointer"] for each in refused["errors"]] == [
        "/tests/1/args/amount",
        "/tests/3/turns/0/expect/evaluations/0",
    ]


@given(st.text("ab1 .$^*+?()[]{}|\\-#'\"", min_size=1).filter(str.strip), st.sampled_from(["", "(?i)", "(?x)"]))
def test_any_value_is_found_by_the_pattern_that_it_fills(value, flags):
    test = read_test({"name": "t", "variables": {"v": value}} | script(turn("Hi", reply_not_match=[flags + "{{ v }}"])))
    expect = Filler(test, Variables()).fill(test).turns[0].expect
    assert [each.passed for each in expect.grade(Turn(1, "Hi", [Reply(f"So {value}.")]))] == [False]
