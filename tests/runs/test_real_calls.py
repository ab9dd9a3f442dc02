"""A key that may only run tests causes no real call that saved content does not allow."""

import pytest

from tests.support.providers import Call, ProviderServer, Raw, Reply
from tests.support.scripts import HTTP, step, tool

AGENT = "/v1/agents/support"
SECRET = {"Authorization": "Bearer {{ secrets.SHOP }}"}
REAL = {"name": "real", "tool_mocking": {"strategy": "none"}, "turns": [{"user": "Refund me"}]}


@pytest.fixture
async def shop(company):
    async with ProviderServer() as server:
        server.answers = [Raw(200, {})]
        await company.secret("SHOP", "a production secret", server.url)
        yield server


@pytest.fixture
async def ci(company):
    async with await company.with_key(role="ci") as client:
        yield client


def refunding(provider, shop, *, real=True, url="{{ base }}/refund", **fields):
    provider.answers = [lambda got: Reply("Done") if b"tool_call_id" in got.data else Reply(calls=[Call("refund")])]
    refund = tool("refund", step(HTTP, method="POST", url=url, headers=SECRET), real_in_tests=real)
    variables = {"base": f"{shop.url}/sandbox"}
    return {"model": provider.model(), "variables": variables, "tools": [refund], "tests": [REAL]} | fields


async def assert_refused(ci, document, naming):
    for line, body in (
        (f"POST {AGENT}/runs", {"document": document}),
        (f"POST {AGENT}/check", document),
        (f"POST {AGENT}/playground", {"document": document, "text": "Hi", "tool_mocking": {"strategy": "none"}}),
    ):
        assert naming in (await ci.call(line, body, 403))["detail"]


async def test_a_posted_real_tool_needs_saved_content_that_allows_that_very_tool(company, ci, provider, shop):
    allowed = refunding(provider, shop)
    await assert_refused(ci, allowed, "`refund`")
    await company.save(refunding(provider, shop, real=False))
    await assert_refused(ci, allowed, "`refund`")
    await company.save(allowed)
    live = {"base": f"{shop.url}/live"}
    await assert_refused(ci, refunding(provider, shop, url="{{ base }}/delete"), "`refund`")
    await assert_refused(ci, allowed | {"variables": live}, "variables")
    await assert_refused(ci, allowed | {"environments": {"live": live}}, "variables")
    await ci.call(f"POST {AGENT}/runs", {"document": allowed | {"tests": [REAL | {"variables": live}]}}, 403)
    cases = [{"name": "set", "tool_mocking": REAL["tool_mocking"], "cases": [{"name": "one", "variables": live}]}]
    await ci.call(f"POST {AGENT}/check", allowed | {"user_prompt": "Hi", "datasets": cases}, 403)
    message = {"text": "Hi", "tool_mocking": REAL["tool_mocking"], "variables": live}
    await ci.call(f"POST {AGENT}/playground", message, 403)
    redirecting = await company.call("POST /v1/tests", REAL | {"variables": live}, 201)
    await ci.call(f"POST {AGENT}/library/runs", {"test_ids": [redirecting["id"]]}, 403)
    assert not shop.received

    changed = allowed | {"system_prompt": "Be brief.", "model": provider.model(name="another")}
    assert (await ci.run())["status"] == "passed"
    started = await ci.call(f"POST {AGENT}/runs", {"document": changed}, 202)
    assert (await ci.finished(started))["status"] == "passed"
    assert len(shop.received) == 2


async def test_a_host_or_a_server_cannot_be_moved_or_made_real(company, ci, provider, shop):
    server = {"name": "shop", "url": f"{shop.url}/mcp", "headers": SECRET, "tools": [{"name": "look"}]}
    saved = {
        "model": provider.model(),
        "host": {"url": f"{shop.url}/sandbox"},
        "tools": [tool("book", step("host/book"), real_in_tests=True)],
        "mcp_servers": [server],
        "tests": [REAL],
    }
    await company.save(saved)
    await assert_refused(ci, saved | {"host": {"url": f"{shop.url}/live"}}, "`book`")
    await assert_refused(ci, saved | {"mcp_servers": [server | {"real_in_tests": True}]}, "`look`")


async def test_an_old_release_or_a_retry_does_not_bring_back_a_real_tool(company, ci, provider, shop):
    real, sealed = refunding(provider, shop), refunding(provider, shop, real=False)
    for document in (real, sealed):
        await company.save(document)
        await company.publish(force_reason="To have two releases")
    provider.answers = [Raw(401, {})]
    await ci.call(f"POST {AGENT}/runs", {"release": 1}, 403)
    for options, status in (({"document": real}, 403), ({"release": 1}, 403), ({}, 202)):
        run = await company.finished(await company.call(f"POST {AGENT}/runs", options, 202))
        await ci.call(f"POST /v1/runs/{run['id']}/retry", status=status)


async def test_a_remote_may_change_its_revision_but_not_where_its_secret_goes(company, ci, provider):
    await company.secret("SHOP", "a production secret", provider.url)
    addresses = {"url": f"{provider.url}/live/v1", "test_url": f"{provider.url}/v1"}

    def remote(**fields):
        return {"remote": addresses | {"revision": "2"} | fields, "tests": [REAL]}

    for saved, posted in ((SECRET, SECRET), ({"X-Key": "a literal key"}, {"X-Key": "[hidden]"})):
        await company.save(remote(revision="1", headers=saved))
        await assert_refused(ci, remote(headers=posted, test_url=f"{provider.url}/other/v1"), "`test_url`")
        await ci.finished(await ci.call(f"POST {AGENT}/runs", {"document": remote(headers=posted)}, 202))
    await assert_refused(ci, remote(test_url=addresses["url"]), "production")
    await ci.call(f"POST {AGENT}/runs", {"document": remote(test_url=f"{provider.url}/preview/v1")}, 202)


async def test_a_scorer_or_a_model_cannot_borrow_a_backends_secret(company, ci, provider, shop):
    saved = refunding(provider, shop, real=False)
    await company.save(saved)
    scorer = {"name": "score", "path": "$.body.text", "type": "string", "operator": "webhook", "url": shop.url}
    borrowing = saved | {"judge_model": shop.model(credential="SHOP")}
    for document, naming in ((saved | {"evaluations": [scorer]}, "`score`"), (borrowing, "`SHOP`")):
        await assert_refused(ci, document, naming)
        await ci.call(f"POST {AGENT}/probes", {"document": document}, 403)
        await ci.call("POST /v1/agents/new/check", document, 403)
    assert not shop.received
    await company.secret("GATEWAY", "a key of a model", provider.url)
    await ci.call(f"POST {AGENT}/runs", {"document": saved | {"model": provider.model(credential="GATEWAY")}}, 202)
