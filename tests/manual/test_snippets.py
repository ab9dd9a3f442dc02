"""The manual's examples that `make manual` cannot play by itself are run here, with what they take for granted."""

import inspect
from types import SimpleNamespace

import httpx
import pytest
from standardwebhooks import WebhookVerificationError

from greenroom.api.rest.results.runs import set_run_kept
from tests.support.adapter import serve_app
from tests.support.echo import Echo
from tests.support.manual import PAGES, ROOT, blocks_of, commands_under
from tests.support.providers import ProviderServer, Raw, Reply

DOCS = ROOT / "docs"


def snippet(page, language="python"):
    (block,) = (block for block in blocks_of(DOCS / page) if block.language == language)
    return block.text


def run_snippet(page, **names):
    exec(snippet(page), names)
    return names


def test_no_python_example_is_left_out():
    """A block that is a file is run by its page's commands. tests/conversations runs that of chat completions."""
    pages = [
        page.name
        for page in PAGES
        for block in blocks_of(page)
        if block.language == "python" and "file" not in block.markers
    ]
    assert sorted(pages) == ["adapter.md", "chat-completions.md", "contributing.md", "dev.md", "webhooks.md"]


async def test_the_adapters_example_has_its_tool_mocked_and_reports_its_usage(company):
    async def run(order):
        usage = SimpleNamespace(input_tokens=7, output_tokens=3)
        return SimpleNamespace(output=names["refund"](order), usage=usage)

    names = run_snippet("reference/adapter.md", agent=SimpleNamespace(run=run))
    turn = {"user": "1001", "expect": {"reply_contains": ["R-1"]}}
    test = {"name": "refunds", "mocks": [{"tool": "refund", "output": "R-1"}], "turns": [turn]}
    async with serve_app(names["app"]) as url:
        played = await company.run({"remote": {"test_url": url, "revision": "4f2c9e1"}, "tests": [test]})
    assert (played["status"], played["usage"]["tokens"]) == ("passed", 10)


async def test_the_webhooks_example_takes_a_real_event_and_refuses_a_changed_one(company, provider):
    async with ProviderServer(Raw(204)) as endpoint:
        webhook = await company.call("POST /v1/webhooks", {"url": endpoint.url, "events": ["run.finished"]}, 201)
        await company.run(Echo(provider).agent("a"))
        await endpoint.until(lambda: endpoint.received)
    received = endpoint.received[0]
    given = {"secret": webhook["secret"], "headers": dict(received.headers)}
    assert run_snippet("reference/webhooks.md", body=received.data, **given)["event"]["type"] == "run.finished"
    with pytest.raises(WebhookVerificationError):
        run_snippet("reference/webhooks.md", body=received.data + b" ", **given)


def test_the_local_stacks_example_prints_an_address_and_a_key_that_work():
    def call_with(url, key):
        statuses.append(httpx.get(f"{url}/v1/agents", headers={"x-api-key": key}, trust_env=False).status_code)

    statuses = []
    run_snippet("reference/dev.md", print=call_with)
    assert statuses == [200]


def test_the_contributors_example_is_a_real_route():
    shown = snippet("contributing.md")
    assert inspect.getsource(set_run_kept) in shown
    assert shown.splitlines()[0] in inspect.getsource(inspect.getmodule(set_run_kept))


def test_the_test_that_a_guide_quotes_is_the_one_that_init_writes():
    starter = (ROOT / "shared/greenroom/document/starter.yaml").read_text()
    assert "".join(f"  {line}\n" for line in snippet("guides/test-a-tool.md", "text").splitlines()) in starter


async def test_the_example_of_two_providers_compares_them(greenroom, company, provider):
    provider.answers = [Reply("Hello")]
    for name in ("OPENAI", "ANTHROPIC"):
        await company.secret(name, "key", provider.url)
    test = {"name": "greets", "turns": [{"user": "Hi", "expect": {"reply_contains": ["Hello"]}}]}
    greenroom.write({"model": provider.model(credential="OPENAI"), "tests": [test]})
    command = commands_under("docs/reference/experiments.md", "Models and environments")
    shown = (await greenroom("-c", command, program="/bin/sh")).out
    assert "Verdict passed passed" in " ".join(shown.split())
