"""Asking for JSON that fits a schema, and counting answers that were billed but could not be used."""

import copy
import json

import pytest

from greenroom.core.errors import CouldNotRun
from greenroom.core.messages import read_messages
from greenroom.outbound.rate_limiter import RETRIES
from greenroom.outbound.structured import IN_WORDS, named_format
from greenroom.runtime.model import ModelRequest
from tests.outbound.model_calls import HELLO, ask, fault_of, offered, tool
from tests.support.providers import MODELS, Call, Raw, Reply

every_wire = pytest.mark.parametrize("wire", MODELS)


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SCHEMA = closed(why={"type": "string"}, met={"type": "boolean"})
ANSWER = '{"why": "It says so.", "met": true}'
PLACES = {
    "chat": ("response_format", "json_schema", "schema"),
    "responses": ("text", "format", "schema"),
    "anthropic": ("output_config", "format", "schema"),
    "gemini": ("generationConfig", "response_json_schema"),
}


def schema_in(received):
    value = received.body
    for name in PLACES[received.wire]:
        value = value and value.get(name)
    return value or None


def is_in_words(received):
    return json.dumps(IN_WORDS + json.dumps(SCHEMA, separators=(",", ":")))[1:-1] in received.data.decode()


async def ask_for(model, schema=SCHEMA, tools=()):
    return await model.complete(ModelRequest(read_messages(HELLO), offered(tools), 20, schema))


@every_wire
async def test_the_schema_is_sent_in_its_order_beside_the_params(server, open_model, wire):
    server.answers, schema = [Reply(ANSWER)], copy.deepcopy(SCHEMA)
    assert (await ask_for(open_model(wire, params={"max_tokens": 777}), schema)).text == ANSWER
    (sent,) = server.received
    assert schema_in(sent) == schema == SCHEMA
    assert list(schema_in(sent)["properties"]) == ["why", "met"]
    assert b"777" in sent.data
    assert not is_in_words(sent)


@every_wire
async def test_tools_can_still_be_called(server, open_model, wire):
    server.answers = [Reply(calls=[Call("register")])]
    model = open_model(wire, **({"name": "azure/gpt-4o", "credential": "AZURE"} if wire == "chat" else {}))
    assert [call.name for call in (await ask_for(model, tools=[tool()])).calls] == ["register"]
    (sent,) = server.received
    assert (schema_in(sent), len(sent.body["tools"]), sent.body.get("tool_choice")) == (SCHEMA, 1, None)


async def test_a_server_that_might_never_call_a_tool_is_asked_in_words(server, open_model):
    await ask_for(open_model(name="hosted_vllm/qwen"), tools=[tool()])
    (sent,) = server.received
    assert (schema_in(sent), is_in_words(sent)) == (None, True)
    assert sent.body["messages"][0]["content"].startswith("Be brief.\n\n")


async def test_anthropic_is_not_made_to_leave_a_free_object_empty(server, open_model):
    await ask_for(open_model("anthropic"), closed(scores={"type": "object"}))
    assert schema_in(server.received[0]) is None


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (SCHEMA, True),
        (closed(default={"type": "array", "items": SCHEMA}), True),
        (SCHEMA | {"required": ["why"]}, False),
        (SCHEMA | {"additionalProperties": True}, False),
        (closed(a={"type": "array", "items": {"type": ["object", "null"]}}), False),
        (closed(a={"type": "array"}), False),
        (closed(a={"oneOf": [SCHEMA]}), False),
        (closed(a={}), False),
        (closed(a=True), False),
        ({"type": "string"}, False),
    ],
)
def test_strict_is_asked_only_where_the_schema_allows(schema, strict):
    assert named_format(schema)["strict"] is strict


@every_wire
async def test_a_refused_schema_is_put_in_words_and_that_is_remembered(server, open_model, wire):
    refusal = Raw(400, {"error": {"code": "unsupported_parameter", "message": "No structured output here"}})
    server.answers = [lambda received: refusal if schema_in(received) == SCHEMA else Reply(ANSWER)]
    model, other = open_model(wire), closed(a={"type": "string"})
    for each in (model, model, open_model(wire)):
        assert (await ask_for(each)).text == ANSWER
    await ask_for(model, other)
    assert [schema_in(each) for each in server.received] == [SCHEMA, None, None, None, other]
    assert all(map(is_in_words, server.received[1:4]))


async def test_a_refusal_for_another_reason_is_reported_and_not_remembered(server, open_model):
    server.answers = [*[Raw(400, {"error": {"message": "The prompt is too long"}})] * 2, Reply(ANSWER)]
    model = open_model()
    with pytest.raises(CouldNotRun, match="too long"):
        await ask_for(model)
    await ask_for(model)
    assert [schema_in(each) for each in server.received] == [SCHEMA, None, SCHEMA]


@every_wire
async def test_billed_answers_count_though_they_could_not_be_used(server, open_model, wire):
    model, unusable = open_model(wire), Reply("Hm", finish="melted", usage=(100, 20), cached=40)
    server.answers = [Reply("Hi", usage=(100, 20), cached=40)]
    one = (await ask(model)).usage
    server.answers = [unusable, Raw(503), *server.answers]
    two = (await ask(model)).usage
    assert (two.input_tokens, two.output_tokens, two.cost) == (200, 40, pytest.approx(2 * one.cost))
    server.answers = [unusable]
    assert (await fault_of(model)).usage.tokens == 120 * (RETRIES + 1)
    server.answers = [Raw(503)]
    assert (await fault_of(model)).usage.tokens == 0
