"""Repeated tests give rates that unjudged trials never improve."""

import json
from collections import defaultdict
from itertools import combinations
from statistics import mean

import pytest

from tests.support.providers import Raw, Reply
from tests.support.tau_bench import RECORDINGS


def script(name, **fields):
    return {"name": name, "turns": [{"user": name, "expect": {"reply_match": ["solved"]}}], **fields}


def in_turn(answers):
    """Each test's next answer."""
    return lambda received: answers[received.body["messages"][-1]["content"]].pop()


def document(provider, *tests):
    return {"model": provider.model(), "system_prompt": "Help.", "context": False, "tests": tests}


@pytest.mark.skipif(not RECORDINGS.exists(), reason=f"tau-bench's recordings are not at {RECORDINGS}")
async def test_pass_all_k_over_recorded_rewards_is_the_share_of_draws_that_all_pass(company, provider):
    """The rewards are Sierra Research's, from tau-bench (MIT)."""
    rewards = defaultdict(list)
    for row in map(json.loads, RECORDINGS.read_bytes().splitlines()):
        rewards[f"task {row['task_id']}"].append(row["reward"] == 1)
    assert [len(own) for own in rewards.values()] == [4] * 25
    provider.answers = [
        in_turn({task: [Reply("solved" if won else "stuck") for won in own] for task, own in rewards.items()})
    ]
    run = await company.run(document(provider, *map(script, rewards)), repeat=4)
    drawn = {str(k): mean(all(draw) for own in rewards.values() for draw in combinations(own, k)) for k in (1, 2, 3, 4)}
    assert run["pass_all_k"] == pytest.approx(drawn)
    assert 0 < drawn["4"] < drawn["1"] < 1
    tests = await company.items(f"/v1/runs/{run['id']}/tests")
    assert {test["name"]: test["pass_rate"] for test in tests} == {task: mean(own) for task, own in rewards.items()}
    assert (run["grouping"], len(provider.received)) == (None, 100)


async def test_a_run_repeats_a_test_a_folder_or_the_suite_up_to_twenty_times(company, provider):
    provider.answers = [Reply("solved")]
    await company.save(document(provider, script("a", folder="x"), script("b", folder="x/y"), script("c")))
    for options, planned in [
        ({"only": ["c"], "repeat": 20}, {"c": 20}),
        ({"folder": "x", "repeat": 3}, {"a": 3, "b": 3}),
        ({"repeat": 2}, {"a": 2, "b": 2, "c": 2}),
    ]:
        tests = await company.items(f"/v1/runs/{(await company.run(**options))['id']}/tests")
        groups = {test["name"]: [(each["title"], each["count"]) for each in test["buckets"]] for test in tests}
        assert groups == {name: [("Passed", count)] for name, count in planned.items()}
        assert {test["badge"] for test in tests} == {"green"}
    for repeat in (0, 21):
        await company.call("POST /v1/agents/support/runs", {"repeat": repeat}, 422)


async def test_unjudged_trials_make_no_rate_interval_or_badge_greener(company, provider):
    refused = Raw(400, {"error": {"message": "No."}})
    answers = {"flaky": [Reply("stuck")] * 2 + [Reply("solved")] * 8, "unheard": [refused] * 2 + [Reply("solved")] * 8}
    provider.answers = [in_turn(answers)]
    run = await company.run(document(provider, *(script(name, min_pass_rate=0.8) for name in answers)), repeat=10)
    flaky, unheard = await company.items(f"/v1/runs/{run['id']}/tests")
    assert [(test["judged"], test["pass_rate"], test["badge"]) for test in (flaky, unheard)] == [
        (10, 0.8, "amber"),
        (8, 0.8, "amber"),
    ]
    assert flaky["interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert unheard["interval"] == pytest.approx([0.4902, 1], abs=1e-4)
    assert [(each["status"], each["count"]) for each in unheard["buckets"]] == [("passed", 8), ("could_not_run", 2)]
