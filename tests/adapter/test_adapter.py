"""The adapter as Greenroom meets it: over HTTP, in the remote agents' protocol."""

import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import httpx
import pytest
from pydantic import BaseModel

from greenroom.adapter import NotRun, ToolError, current, tool
from tests.support.adapter import serve_agent

NOW = "2027-01-08T18:30:00-03:00"
ran = []


@pytest.fixture(autouse=True)
def nothing_has_run():
    ran.clear()


@tool
def refund(order, reason="none"):
    """Pay an order back."""
    ran.append(order)
    return "real"


async def ask(client, mocks, text="Hi", **sent):
    body = {"messages": [{"role": "user", "content": text}], "greenroom": {"now": NOW, "mocks": mocks, **sent}}
    return await client.post("/any/path", json=body)


@asynccontextmanager
async def asking(function, **options):
    async with serve_agent(function, **options) as url, httpx.AsyncClient(base_url=url, trust_env=False) as client:
        yield partial(ask, client)


async def answer(function, mocks, **sent):
    async with asking(function) as send:
        return await send(mocks, **sent)


def said(response):
    return response.json()["choices"][0]["message"]["content"]


def calls(response):
    return response.json()["greenroom"]["tool_calls"]


async def test_in_production_a_tool_runs_and_is_reported():
    async with asking(lambda _: refund(7), revision="abc") as send:
        response = await send(None)
    assert (said(response), ran, response.json()["greenroom"]["revision"]) == ("real", [7], "abc")
    args = {"order": 7, "reason": "none"}
    assert calls(response) == [{"name": "refund", "args": args, "result": "real", "mocked": False}]
    assert "refund" in response.json()["greenroom"]["tools"]
    assert refund(8) == "real"


async def test_the_first_mock_that_fits_and_is_not_used_up_answers():
    mocks = [
        {"tool": "refund", "times": 0, "output": "spent"},
        {"tool": "other", "output": "other"},
        {"tool": "refund", "when": {"order": 1}, "times": 1, "output": "once"},
        {"tool": "refund", "when": {"reason": "^late"}, "error": "timeout"},
        {"tool": "refund", "output": "rest"},
    ]

    def agent(_):
        with pytest.raises(ToolError, match=r"^timeout$"):
            refund(2, "late again")
        return f"{refund(1)} {refund(1)}"

    response = await answer(agent, mocks)
    assert (said(response), ran) == ("once rest", [])
    assert [(call["mock"], call.get("error")) for call in calls(response)] == [(3, "timeout"), (2, None), (4, None)]


@pytest.mark.parametrize("then", ["carries on", "crashes", "exits"])
async def test_an_unmocked_tool_is_not_run_and_is_reported_whatever_the_agent_does_next(then):
    def agent(_):
        with suppress(Exception):
            refund(1)
        return "Fine" if then == "carries on" else 1 / 0 if then == "crashes" else sys.exit(1)

    assert ([call["unmocked"] for call in calls(await answer(agent, []))], ran) == ([True], [])


async def test_a_real_call_under_test_needs_both_the_tool_and_the_test_to_allow_it():
    @tool(real_in_tests=True)
    def look():
        return "seen"

    real, error = {"tool_mocking": {"fallback": "real"}}, {"tool_mocking": {"fallback": "error"}}
    assert said(await answer(lambda _: look(), [], **real)) == "seen"
    assert calls(await answer(lambda _: look(), []))[0]["unmocked"]
    assert calls(await answer(lambda _: refund(1), [], **real))[0]["unmocked"]
    assert "is not available" in (await answer(lambda _: refund(1), [], **error)).text
    assert ran == []


async def test_a_method_reports_only_the_models_arguments_as_json_and_gets_its_declared_type():
    class RunContext: ...

    class Passage(BaseModel):
        text: str

    @dataclass
    class Page:
        size: int

    class Library:
        @tool(name="search", retrieval=True, ignore=["key"])
        async def find(self, ctx: RunContext, like: Passage, page: Page, config: dict, key, **more) -> list[Passage]:
            """Search."""

    async def agent(_):
        return (await Library().find(RunContext(), Passage(text="q"), Page(2), {"a": 1}, "hidden", top=3))[0].text

    response = await answer(agent, [{"tool": "search", "output": [{"text": "found"}]}])
    assert calls(response)[0]["args"] == {"like": {"text": "q"}, "page": {"size": 2}, "config": {"a": 1}, "top": 3}
    assert (said(response), response.json()["greenroom"]["retrieved"]) == ("found", [{"text": "found"}])
    assert inspect.iscoroutinefunction(Library.find)
    assert (str(inspect.signature(refund)), refund.__doc__) == ("(order, reason='none')", "Pay an order back.")


def test_the_decorator_is_refused_where_a_framework_would_keep_the_bare_function():
    def register(function):
        return function

    with pytest.raises(TypeError, match="directly above"):

        @tool
        @register
        def wrong(): ...

    @register
    @tool
    def right(): ...


async def test_a_call_that_lost_its_context_is_not_run_and_no_trial_in_flight_passes():
    both_in_flight, called = threading.Barrier(2, timeout=20), threading.Barrier(2, timeout=20)

    def agent(messages):
        both_in_flight.wait()
        if messages[0]["content"] == "loses":
            with ThreadPoolExecutor(1) as pool, suppress(NotRun):
                pool.submit(refund, 1).result()
        called.wait()
        return "Fine"

    async with asking(agent) as send:
        responses = await asyncio.gather(*(send([{"tool": "refund", "output": 1}], text) for text in ("loses", "b")))
    assert [(each.status_code, "outside any turn" in each.text) for each in responses] == [(424, True)] * 2
    with pytest.raises(NotRun):
        refund("left behind by a test")
    assert ran == []


async def test_an_exception_is_described_only_under_test():
    def agent(_):
        raise KeyError("private")

    tested, live = await answer(agent, []), await answer(agent, None)
    assert (tested.status_code, tested.json()["error"]["message"]) == (424, "The agent raised KeyError: 'private'")
    assert (live.status_code, live.json()["error"]["message"]) == (424, "The agent failed.")
    assert "returned NoneType" in (await answer(lambda _: None, [])).text


async def test_the_function_reads_the_clock_contact_and_variables():
    def agent(_):
        return f"{current().now.isoformat()} {current().contact['name']} {current().variables['plan']}"

    assert said(await answer(agent, [], contact={"name": "Ana"}, variables={"plan": "gold"})) == f"{NOW} Ana gold"


async def test_a_request_without_the_token_or_without_mocks_runs_nothing():
    async with serve_agent(lambda _: refund(1), token="s3cret") as url, httpx.AsyncClient(base_url=url) as client:
        assert (await ask(client, None)).status_code == 401
        client.headers["Authorization"] = "Bearer s3cret"
        refused = await client.post("/", json={"messages": [], "greenroom": {"now": NOW}})
        assert (refused.status_code, "/greenroom/mocks" in refused.text, ran) == (400, True, [])
        assert said(await ask(client, None)) == "real"


async def test_a_hundred_trials_at_once_keep_their_mocks_apart():
    everyone = threading.Barrier(100, timeout=30)

    def agent(_):
        everyone.wait()
        first = refund(1)
        everyone.wait()
        return f"{first} {refund(2)}"

    def mocks(n):
        return [{"tool": "refund", "times": 1, "output": f"a{n}"}, {"tool": "refund", "output": f"b{n}"}]

    async with serve_agent(agent) as url, httpx.AsyncClient(base_url=url, timeout=40) as client:
        responses = await asyncio.gather(*(ask(client, mocks(n)) for n in range(100)))
    assert [said(each) for each in responses] == [f"a{n} b{n}" for n in range(100)]
    assert [[call["result"] for call in calls(each)] for each in responses] == [[f"a{n}", f"b{n}"] for n in range(100)]
    assert ran == []


def test_importing_it_loads_none_of_the_server():
    program = "import sys, greenroom.adapter; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name.split(".")[1] for name in loaded if name.startswith("greenroom.")} == {"adapter", "core", "document"}
    assert not {"fastapi", "litellm", "asyncpg", "redis", "aiohttp", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize("options", [{}, {"tests": True}])
@pytest.mark.parametrize("headers", [{"X-Forwarded-For": "someone"}, {"Origin": "https://example.com"}])
async def test_without_a_token_a_stranger_runs_no_real_tool(options, headers):
    async with (
        serve_agent(lambda _: refund(1), **options) as url,
        httpx.AsyncClient(base_url=url, headers=headers) as client,
    ):
        refused = await ask(client, None)
    assert (refused.status_code, "`token`" in refused.text, ran) == (403, True, [])


@pytest.mark.parametrize(
    ("options", "headers", "live"), [({}, {"X-Forwarded-For": "someone"}, 403), ({"tests": False}, {}, 200)]
)
async def test_a_strangers_mocks_do_not_stop_productions_tools(options, headers, live):
    async with (
        serve_agent(lambda _: "Hi", **options) as url,
        httpx.AsyncClient(base_url=url, headers=headers) as client,
    ):
        await answer(lambda _: "Hi", None)
        assert [(await ask(client, mocks)).status_code for mocks in (None, [])] == [live, 403]
    assert refund("a background job") == "real"
