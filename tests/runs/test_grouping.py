"""The judge's grouping of judged failures."""

import asyncio
import json
import re

import asyncpg
import pytest

from tests.support.client import eventually
from tests.support.providers import ProviderServer, Raw, Reply, never_answer

CRITERION = "Offers the refund"
BY_CHECK = f"Turn 1: judge: {CRITERION}"
REPLIES = ["rude", "rude", "vague", "fine", "?"]


def data_in(received):
    return json.loads(re.search(r"json\n(.*)\n", received.body["messages"][-1]["content"])[1])


def by_reason(received):
    failures = data_in(received)
    return proposing(
        *((f"Too {word}", [each["trial"] for each in failures if word in each["reason"]]) for word in ("rude", "vague"))
    )


def proposing(*groups):
    return Reply(json.dumps({"groups": [{"title": title, "trials": trials} for title, trials in groups]}))


class Scene:
    """An agent that gives its `replies` in turn, and a judge that passes only `fine`."""

    def __init__(self, provider, judge):
        self.replies, self.grouper, self.asked = list(REPLIES), by_reason, []
        provider.answers = [lambda _: Reply(self.replies.pop(0))]
        judge.answers = [self._judge]
        turn = {"user": "Refund me", "expect": {"reply_match": ["[a-z]"], "judge": [CRITERION]}}
        tests = [{"name": "refunds", "repeat": len(REPLIES), "turns": [turn]}]
        self.document = {"model": provider.model(), "judge_model": judge.model(), "system_prompt": "Help."}
        self.document["tests"] = tests

    def _judge(self, received):
        asked = received.body["messages"][-1]["content"]
        if asked.startswith("Failures:"):
            self.asked.append(received)
            return self.grouper(received)
        word = re.search('"(rude|vague|fine)"', asked)[1]
        verdict = {"criterion": 1, "reason": f"It is {word}", "verdict": "pass" if word == "fine" else "fail"}
        return Reply(json.dumps({"verdicts": [verdict]}))


@pytest.fixture
async def context(provider):
    async with ProviderServer() as judge:
        yield Scene(provider, judge)


async def judged_groups(company, run):
    """Sizes by title, once the other groups and the verdicts are seen to stand."""
    (test,) = await company.items(f"/v1/runs/{run['id']}/tests")
    trials = await company.items(f"/v1/runs/{run['id']}/trials")
    assert sorted(each for group in test["buckets"] for each in group["trial_ids"]) == [each["id"] for each in trials]
    assert (run["status"], test["status"], test["passed"], test["judged"]) == ("failed", "failed", 1, 5)
    sizes = {group["title"]: group["count"] for group in test["buckets"]}
    assert sizes.pop("Passed") == sizes.pop(next(title for title in sizes if "reply_match" in title)) == 1
    return sizes


async def test_judged_failures_are_grouped_and_titled_in_one_call_that_the_run_pays_for(company, context):
    run = await company.run(context.document)
    assert run["grouping"] == "completed"
    assert await judged_groups(company, run) == {"Too rude": 2, "Too vague": 1}
    assert [len(data_in(each)) for each in context.asked] == [3]
    trials = await company.items(f"/v1/runs/{run['id']}/trials")
    assert run["usage"]["tokens"] == sum(trial["usage"]["tokens"] for trial in trials) + 15
    assert "2x Too rude: " in (await company.send(f"GET /v1/runs/{run['id']}/report?format=text")).text


async def test_a_single_judged_failure_costs_no_call(company, context):
    context.replies = ["rude", "?", "?", "fine", "fine"]
    run = await company.run(context.document)
    assert (run["status"], run["grouping"], context.asked) == ("failed", None, [])


@pytest.mark.parametrize(
    "answer",
    [Raw(400, {"error": {"message": "No."}}), Reply("Sure!"), Reply('{"groups": 7}'), proposing(("Others", [0, 9]))],
)
async def test_the_groups_by_check_stand_when_the_judge_gives_nothing_usable(company, context, answer):
    context.grouper = lambda _: answer
    run = await company.run(context.document)
    assert run["grouping"] == "failed"
    assert await judged_groups(company, run) == {BY_CHECK: 3}


async def test_each_trial_is_in_one_group_under_a_safe_title_whatever_the_judge_answers(company, context, provider):
    await company.secret("CRM", "crm-secret-value", provider.url)
    context.grouper = lambda _: proposing(("crm-secret-value\x1b\0", [1, 1, -1, 99]), ("x" * 9000, [1, 2]), (" ", [3]))
    run = await company.run(context.document)
    assert await judged_groups(company, run) == {
        "[hidden]\\x1b\\u0000": 1,
        "x" * 120 + "… [shortened from 9,000 characters]": 1,
        BY_CHECK: 1,
    }


async def test_a_grouping_that_hangs_holds_up_no_check_and_is_resumed_once_its_lease_lapses(company, context, stack):
    context.grouper = never_answer
    context.document["tests"][0]["min_pass_rate"] = 0.2
    checked = await company.call("POST /v1/agents/support/check", context.document)
    run = checked["run"]
    assert (run["status"], run["grouping"], checked["gate"]["open"]) == ("passed", "pending", True)
    await eventually(lambda: asyncio.sleep(0, context.asked))
    context.grouper = by_reason
    sql = await asyncpg.connect(stack.database_url)
    try:
        lapse = "UPDATE groupings SET lease_until = now() WHERE run_id = (SELECT id FROM runs WHERE public_id = $1)"
        await sql.execute(lapse, run["id"])
    finally:
        await sql.close()
    later = await company.finished(run)
    assert (later["status"], later["grouping"], later["finished_at"]) == ("passed", "completed", run["finished_at"])
    assert len(context.asked) == 2
