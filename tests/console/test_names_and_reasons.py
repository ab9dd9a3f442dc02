"""What the pages rely on: every saved name has an address, and a reason reads as a sentence."""

import pytest

from tests.support.providers import Reply

TEST = {"turns": [{"user": "Hi"}]}
EVALUATION = {"path": "$.body.text", "type": "string", "operator": "contains"}


@pytest.mark.parametrize(("name", "other"), [(".", ".."), ("..", ".")])
async def test_a_name_that_no_route_can_address_is_refused(company, provider, name, other):
    document = {
        "model": provider.model(),
        "tests": [TEST | {"name": name}, TEST | {"name": "a/../b"}, TEST | {"name": "..."}],
        "evaluations": [EVALUATION | {"name": name}],
        "mcp_servers": [{"name": name, "url": provider.url}],
        "datasets": [
            {"name": "a/b", "cases": [{"name": name}, {"name": "c/d"}]},
            {"name": other},
        ],
    }
    refusal = await company.call("PUT /v1/agents/support/draft", document, 422)
    places = ["tests/0", "evaluations/0", "mcp_servers/0", "datasets/0", "datasets/1", "datasets/0/cases/0"]
    assert {fault["pointer"] for fault in refusal["errors"]} == {f"/{place}/name" for place in places}


async def test_a_contact_that_could_not_be_erased_is_refused(company, provider):
    await company.save({"model": provider.model()})
    assert (await company.say("Hi", contact="..", status=422))["errors"][0]["pointer"] == "/contact/id"
    chat = {"model": "support", "messages": [{"role": "user", "content": "Hi"}], "user": ".."}
    assert "URLs leave out" in (await company.send("POST /v1/chat/completions", chat)).text


@pytest.mark.parametrize(("reply", "ending"), [("Not today.", 'today."'), ("Not today", 'today".')])
async def test_a_reason_ends_in_one_full_stop(company, provider, reply, ending):
    provider.answers = [Reply(reply)]
    test = {"name": "a", "turns": [{"user": "Hi", "expect": {"reply_match": ["Monday"]}}]}
    assert (await company.trial({"model": provider.model(), "tests": [test]}))["reason"].endswith(ending)
