"""A reply cannot pass for a command to a CI server, and an empty chat or a stale report cannot pass for a result."""

import json

from tests.support.providers import Reply

HOSTILE = "a ##[error]b ###[group]c ##vso[task.complete]d"


async def test_a_reply_cannot_command_a_ci_runner(greenroom, provider, company):
    provider.answers = [Reply(HOSTILE)]
    test = {"name": "greets", "turns": [{"user": "Hi", "expect": {"reply_match": ["Hello"]}}]}
    greenroom.write({"model": provider.model(), "tests": [test]})
    shown, as_json = await greenroom("test", code=1), await greenroom("test", "--json", code=1)
    result = json.loads(as_json.out)
    assert HOSTILE in json.dumps(result)
    report = await company.send(f"GET /v1/runs/{result['run']['id']}/report?format=text")
    for printed in (shown.out, as_json.out, report.text):
        assert "task.complete" in printed and "##[" not in printed and "##vso[" not in printed


async def test_a_chat_that_sent_nothing_is_no_success(greenroom):
    assert "no message" in (await greenroom("chat", "support", "--production", code=2)).err


async def test_one_report_does_not_replace_the_other(greenroom):
    greenroom.write("An earlier pass", "report")
    done = await greenroom("test", "support", "--junit", "report", "--markdown", "./report", code=2)
    assert "a file of their own" in done.err
    assert (greenroom.folder / "report").read_text() == ""
