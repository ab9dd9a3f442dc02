"""Header values in a draft are never shown, and survive being read and saved again."""

import json

import asyncpg

HTTP = "actions/network/http/request/send"
AGENT = "/v1/agents/support"
VALUE = "header-value-4711"


def agent_with(value, url="https://crm.example"):
    headers = {"X-Key": value}
    return {
        "model": {"name": "local", "base_url": "https://model.example/v1"},
        "host": {"url": url, "headers": headers},
        "mcp_servers": [{"name": "wiki", "url": url, "headers": headers, "tools": []}],
        "tools": [{"name": "t", "steps": [{"action": HTTP, "input": {"url": url, "headers": headers}}]}],
    }


async def test_a_header_value_is_in_no_answer_error_log_or_column(company, stack, stack_folder):
    await company.save(agent_with(VALUE))
    await company.publish()
    answers = [await company.call(f"GET {AGENT}{path}") for path in ("", "/draft", "/releases")]
    answers.append(await company.call(f"POST {AGENT}/validate"))
    for wrong in (agent_with([VALUE]), agent_with(VALUE, "crm"), agent_with("[hidden]", "https://other.example")):
        answers.append(await company.call(f"PUT {AGENT}/draft", wrong, 422))
    assert VALUE not in json.dumps(answers)
    assert not any(VALUE.encode() in log.read_bytes() for log in (stack_folder / "logs").iterdir())

    database = await asyncpg.connect(json.loads((stack_folder / "dev.json").read_text())["database_url"])
    try:
        tables = await database.fetch("select tablename from pg_tables where schemaname = 'public'")
        rows = repr([[tuple(row) for row in await database.fetch(f'select * from "{name}"')] for (name,) in tables])
    finally:
        await database.close()
    assert "X-Key" in rows and VALUE not in rows


async def test_saving_what_was_read_changes_nothing_and_a_new_value_is_flagged(company):
    first = await company.save(agent_with(VALUE))
    await company.publish()
    shown = await company.call(f"GET {AGENT}/draft")
    assert shown == agent_with("[hidden]")
    assert (await company.save(shown))["content_hash"] == first["content_hash"]
    edited = await company.call(f"PUT {AGENT}/tests/a", {"turns": [{"user": "Hi"}]})
    assert (edited["has_unpublished_changes"], edited["headers_changed"]) == (True, False)
    assert (await company.save(agent_with("another-value")))["headers_changed"]
