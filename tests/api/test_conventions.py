"""What the API promises of every route, tried on each line of access.txt."""

import re
from contextlib import ExitStack
from string import Template

import psutil
import pytest

from tests.support.access_table import make_objects, walk
from tests.support.client import Company
from tests.support.processes import Process
from tests.support.providers import ProviderServer, Raw

ROWS = [row for row, door in walk() if door == "rest" and row.needs not in ("anyone", "operator")]


@pytest.fixture
async def values(company, provider):
    async with ProviderServer(Raw(200, {})) as listener:
        objects, names = await make_objects(company, provider, listener)
        yield objects | names


async def send(door, row, values, more="", **headers):
    query, body = re.fullmatch(r"(?:\?(\S*) ?)?(.*)", Template(row.sends).substitute(values)).groups("")
    line = f"{row.method} {row.path.format(**values)}?{query}&{more}"
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return await door.send(line, body.encode() or None, headers=headers | {"Content-Type": "application/json"})


def problem_status(answer):
    is_problem = answer.headers.get("content-type") == "application/problem+json"
    return answer.status_code if is_problem and answer.json()["code"] and answer.json()["detail"] else None


async def test_every_route_keeps_to_if_match_cursors_and_idempotency_keys(company, values):
    # A sync asks its MCP server before it edits the draft, and there is none here. Nor is a mock on offer.
    for row in (row for row in ROWS if row.method != "GET" and not row.path.endswith(("/sync", "/mock"))):
        answer = await send(company, row, values, if_match='"stale"')
        assert problem_status(answer) == 412 or "does not support `If-Match`" in answer.text, (row, answer.text)

    lists = 0
    for row in (row for row in ROWS if row.method == "GET"):
        whole = await send(company, row, values)
        if whole.headers["content-type"] == "application/json" and "items" in whole.json():
            lists += 1
            pages = [(await send(company, row, values, "limit=1")).json()]
            while cursor := pages[-1]["next_cursor"]:
                pages.append((await send(company, row, values, f"limit=1&cursor={cursor}")).json())
            paged = [item for page in pages for item in page["items"]]
            assert len(paged) == len(whole.json()["items"]) <= len(pages), row
            for wrong in ("cursor=nonsense", "limit=1001"):
                assert problem_status(await send(company, row, values, wrong)) == 422, (row, wrong)
    assert lists > 10

    # `check` rejoins its run instead.
    for row in (row for row in ROWS if row.method == "POST" and not row.path.endswith("/check")):
        first, again = [await send(company, row, values, idempotency_key="once") for _ in "12"]
        if first.status_code < 500:
            assert (again.headers.get("idempotent-replayed"), again.content[:50]) == ("true", first.content[:50]), row


async def test_every_route_counts_towards_the_rate_of_the_key_behind_a_session(stack, company, values, tmp_path):
    shared = {k: v for k, v in psutil.Process(stack.pids.api).environ().items() if k.startswith("GREENROOM_")}
    with ExitStack() as cleanup:
        api = Process("api", tmp_path / "api.log", shared | {"GREENROOM_KEY_REQUESTS_PER_MINUTE": "1"}, cleanup)
        await api.ready()
        async with Company(api.url, company.key) as server:
            session = await server.call("POST /v1/sessions", status=201)
        async with Company(api.url, session["token"]) as browser:
            for row in ROWS:
                answer = await send(browser, row, values)
                assert (problem_status(answer), "retry-after" in answer.headers) == (429, True), row
