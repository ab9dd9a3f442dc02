"""What every model client does, whatever format its provider speaks."""

import asyncio
import copy
import itertools
import json

import pytest

from greenroom.core.limits import ANSWER_BYTES
from greenroom.core.messages import read_messages
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound.egress import Egress
from greenroom.outbound.models import Models
from greenroom.outbound.rate_limiter import RETRIES
from greenroom.runtime.model import ModelRequest
from tests.outbound.model_calls import HELLO, KEY, ask, called, closed_port, fault_of, tool
from tests.support.providers import MODELS, Call, Raw, Reply, never_answer


@pytest.fixture(params=MODELS)
def wire(request):
    return request.param


@pytest.fixture
def model(open_model, wire):
    return open_model(wire)


def values_in(value):
    yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from values_in(each)


async def test_a_reply_comes_back_with_its_tokens(server, model, wire):
    server.answers = [Reply("Olá, ação \0 \ud83d", usage=(100, 20))]
    completion = await ask(model)
    assert (completion.text, completion.calls, completion.finish) == ("Olá, ação \0 \ud83d", [], "stop")
    usage = completion.usage
    assert (usage.tokens, usage.input_tokens, usage.output_tokens, usage.estimated) == (120, 100, 20, False)
    (sent,) = server.received
    assert sent.wire == wire
    assert "Be brief." in values_in(sent.body)
    assert "Hi there" in values_in(sent.body)
    assert "tools" not in sent.body


async def test_the_key_goes_in_the_providers_header_and_nowhere_else(server, model, wire):
    await ask(model)
    (sent,) = server.received
    expected = {"anthropic": {"x-api-key": KEY}, "gemini": {"x-goog-api-key": KEY}}
    holding = {name: value for name, value in sent.headers.items() if KEY in value}
    assert holding == expected.get(wire, {"Authorization": f"Bearer {KEY}"})
    assert KEY not in sent.path + sent.data.decode()


async def test_params_reach_the_provider(server, open_model, wire):
    await ask(open_model(wire, params={"temperature": 0.25, "top_p": 0.75, "max_tokens": 77}))
    assert all(value in values_in(server.received[0].body) for value in (0.25, 0.75, 77))


async def test_tools_reach_the_provider_exactly_as_written(server, model):
    schema = {
        "type": "object",
        "properties": {"z": {"enum": [1, 2]}, "a": {"$ref": "#/$defs/code"}, "kind": {"const": "k"}},
        "$defs": {"code": {"type": "string", "pattern": "^a"}},
        "additionalProperties": False,
    }
    names = ["register", "web_search", "googleSearch", "code_execution"]
    await ask(model, tools=[tool(name, schema) for name in names])
    offered = server.received[0].body["tools"]
    assert json.dumps(offered).count(json.dumps(schema)) == len(names)
    assert [each["name"] for each in values_in(offered) if isinstance(each, dict) and "name" in each] == names


async def test_text_and_parallel_calls_come_back_in_order(server, model):
    calls = [Call("register", {"reason": "ação"}, "a"), Call("other", {}, "b")]
    server.answers = [Reply("One moment", calls)]
    completion = await ask(model, tools=[tool(), tool("other")])
    assert (completion.text, completion.finish) == ("One moment", "stop")
    assert [(call.name, json.loads(call.arguments)) for call in completion.calls] == [
        ("register", {"reason": "ação"}),
        ("other", {}),
    ]


async def test_a_reasoning_signature_survives_the_round_trip(server, model):
    server.answers = [Reply("One moment", [Call("register")], signature="c2lnbmVk"), Reply("Done")]
    first = await ask(model, tools=[tool()])
    (call,) = first.calls
    function = {"name": call.name, "arguments": call.arguments}
    calls = [{"id": call.id, "type": "function", "function": function, **call.echo}]
    messages = [
        *HELLO,
        {"role": "assistant", "content": first.text, "tool_calls": calls, **first.echo},
        {"role": "tool", "tool_call_id": call.id, "content": "ticket 7"},
    ]
    before = copy.deepcopy(messages)
    assert (await ask(model, messages, [tool()])).text == "Done"
    sent = list(values_in(server.received[1].body))
    assert (sent.count("c2lnbmVk"), sent.count("One moment"), sent.count("ticket 7")) == (1, 1, 1)
    assert "c2lnbmVk" not in call.id
    assert messages == before


async def test_an_awkward_history_is_accepted_whole_and_in_order(server, model):
    messages = [
        HELLO[0],
        {"role": "assistant", "content": "<greeting>"},
        {"role": "user", "content": "<first\0>"},
        {"role": "user", "content": "<second\ud83d>"},
        *called(("c.1", "{}", ""), ("c:1", '{"reason": "<cut', "<result 2>")),
        *called(("c.1", "[1]", "<data:image/png;base64,AAAA>")),
        *called(("call_2", "{}", "<result 4>")),
        {"role": "assistant", "content": None},
        {"role": "user", "content": " "},
        {"role": "user", "content": "<last>"},
    ]
    before = copy.deepcopy(messages)
    await ask(model, messages, [tool()])
    sent = json.dumps(server.received[0].body, ensure_ascii=False)
    marks = ["<greeting>", r"<first\u0000>", "<second\ufffd>", "<cut", "<result 2>", "<data:", "<result 4>", "<last>"]
    assert sorted(marks, key=sent.index) == marks
    assert messages == before


@pytest.mark.parametrize("result", ["", "0", "false", "null", "data:image/png;base64,AAAA"])
async def test_a_tools_result_is_handed_over_as_it_is(server, model, result):
    await ask(model, [*HELLO, *called(("a", "{}", result))], [tool()])
    assert result in values_in(server.received[0].body)


@pytest.mark.parametrize("text", ["", "\n"])
async def test_a_blank_reply_is_an_answer_for_the_checks_to_fail(server, model, text):
    server.answers = [Reply(text)]
    completion = await ask(model)
    assert (completion.text, completion.finish) == (text, "stop")


@pytest.mark.parametrize("finish", ["length", "content_filter"])
@pytest.mark.parametrize("calls", [[], [Call("register")]])
async def test_a_reply_that_was_cut_off_says_so(server, model, finish, calls):
    server.answers = [Reply("We will", calls, finish)]
    assert (await ask(model, tools=[tool()])).finish == finish


@pytest.mark.parametrize("finish", ["error", "OTHER", "pause_turn", "failed"])
async def test_an_unknown_finish_reason_is_not_an_answer(server, model, finish):
    server.answers = [Reply("We will", finish=finish)]
    fault = await fault_of(model)
    assert fault.cause == "provider"
    assert finish in fault.detail


async def test_cost_follows_the_price_list_and_its_cache_discount(server, model, wire):
    server.answers = [Reply("Hi", usage=(3000, 500), cached=2000)]
    per_million = {
        "chat": (0.15, 0.075, 0.6),
        "anthropic": (3, 0.3, 15),
        "gemini": (0.3, 0.03, 2.5),
        "responses": (0.25, 0.025, 2),
    }
    fresh, cached, output = per_million[wire]
    assert (await ask(model)).usage.cost == pytest.approx((1000 * fresh + 2000 * cached + 500 * output) / 1e6)


async def test_an_unknown_price_is_null(open_model, wire):
    usage = (await ask(open_model(wire, name=MODELS[wire] + "-of-our-own"))).usage
    assert (usage.cost, usage.tokens, usage.estimated) == (None, 15, False)


async def test_missing_usage_is_estimated_and_marked(server, model):
    server.answers = [Reply("word " * 400, usage=None)]
    usage = (await ask(model, [{"role": "user", "content": "word " * 800}])).usage
    assert (usage.estimated, usage.cost) == (True, None)
    assert 800 <= usage.input_tokens <= 1200
    assert 400 <= usage.output_tokens <= 600


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Raw(500, {"error": {"message": "It broke"}}), "500: It broke"),
        (Raw(502, b"<html><h1>Bad gateway</h1></html>"), "502: an HTML page"),
        (Raw(200, b"<!doctype html><p>Sign in"), "200: an HTML page"),
        (Raw(200, {"error": {"message": "It broke"}}), "200: It broke"),
        (Raw(200, b""), "an empty body"),
        (Raw(200, b'{"choices": [{"mess'), "200"),
        (Raw(200, b"\xff\xfe"), "200"),
        (Raw(200, [1]), "200"),
        (Raw(200, {}), "answer"),
        (Raw(200, {"choices": [], "candidates": [], "content": [], "output": []}), "answer"),
    ],
)
async def test_a_providers_fault_is_tried_again_and_is_never_an_answer(server, model, answer, reason):
    server.answers = [answer]
    fault = await fault_of(model)
    assert (fault.cause, fault.lasting) == ("provider", False)
    assert reason in fault.detail
    assert len(server.received) == 1 + RETRIES


async def test_a_passing_fault_heals(server, model):
    server.answers = [Raw(503), Raw(429), Reply("Back")]
    assert (await ask(model)).text == "Back"


async def test_a_bad_key_stops_at_once_and_is_not_repeated_in_the_reason(server, model):
    server.answers = [Raw(401, {"error": {"message": f"Incorrect key: {KEY}."}})]
    fault = await fault_of(model)
    assert (fault.cause, fault.lasting) == ("credential", True)
    assert fault.detail == "The provider answered 401: Incorrect key: [hidden]."
    assert len(server.received) == 1


async def test_a_redirect_is_not_followed(server, model):
    server.answers = [Raw(307, headers={"Location": f"{server.url}/elsewhere"}), Reply("Moved")]
    assert (await fault_of(model)).lasting
    assert len(server.received) == 1


async def test_an_answer_over_the_limit_is_refused(server, model):
    server.answers = [Raw(200, b" " * (ANSWER_BYTES + 1))]
    fault = await fault_of(model)
    assert (fault.cause, len(server.received)) == ("limit", 1)
    assert "8 MiB" in fault.detail


async def test_a_slow_answer_is_a_timeout(server, model):
    server.answers = [never_answer]
    fault = await fault_of(model, seconds=0.02)
    assert (fault.cause, fault.lasting) == ("timeout", False)


async def test_cancelling_closes_the_providers_connection(server, model):
    server.answers = [never_answer]
    async with asyncio.TaskGroup() as tasks:
        call = tasks.create_task(ask(model, seconds=600))
        await server.until(lambda: server.in_flight)
        call.cancel()
    await server.until(lambda: server.hung_up)
    assert len(server.received) == 1


async def test_a_call_that_was_sent_reports_its_tokens_whenever_it_is_cancelled(server, open_model):
    model = open_model()
    for rounds in itertools.count():
        request, spent = ModelRequest(read_messages(HELLO), [], 20), []
        request.add_interrupt_listener(spent.append)
        call = asyncio.create_task(model.complete(request))
        while len(server.received) <= rounds:  # noqa: ASYNC110
            await asyncio.sleep(0)
        for _ in range(rounds):
            await asyncio.sleep(0)
        if not call.cancel():
            break
        await asyncio.wait([call])
        assert len(spent) == 1 and spent[0].input_tokens
    assert rounds and call.result().usage.input_tokens


async def test_a_server_that_is_not_there_is_the_providers_fault(open_model, wire):
    with closed_port() as port:
        fault = await fault_of(open_model(wire, base_url=f"http://127.0.0.1:{port}"))
    assert fault.cause == "provider"
    assert fault.detail == f"Could not connect to 127.0.0.1 on port {port}: Connection refused"


async def test_every_format_is_behind_the_guard(server, wire):
    async with Egress([]) as egress:
        fault = await fault_of(Models(egress).open(ModelSettings.model_validate(server.model(wire)), KEY, 1))
    assert fault.lasting
    assert "not a public address" in fault.detail
    assert server.received == []
