"""Real input: 100 conversations that GPT-4o had in Sierra Research's tau-bench."""

import re
from collections import Counter

import pytest

from tests.support.tau_bench import RECORDINGS, Replay, airline_agent, read_recordings

pytestmark = pytest.mark.skipif(not RECORDINGS.exists(), reason=f"tau-bench's recordings are not at {RECORDINGS}")


def one_reply_more(expect):
    count = expect["replies"]["max"] + 1
    # A silent turn would fail `delivered` as well.
    return {"min": count, "max": count} if count > 1 else None


def one_character_more(expect):
    if patterns := expect.get("reply_match"):
        return [*patterns[:-1], patterns[-1].removesuffix(r"\Z") + r"(?s:.)\Z"]
    return None


def another_argument(expect):
    calls = expect.get("tools_required")
    if not (calls and calls[-1]["args"]):
        return None
    name, matcher = next(iter(calls[-1]["args"].items()))
    wrong = calls[-1]["args"] | {name: {"equals": f"{matcher['equals']}0"}}
    return [*calls[:-1], calls[-1] | {"args": wrong}]


def the_reverse_order(expect):
    order = expect.get("tools_order", [])
    return order[::-1] if order != order[::-1] else None


# For each check, a wrong value made from a turn's right expectations, or None where that turn has none to give.
MISTAKES = {
    "tools_order": the_reverse_order,
    "tools_required": another_argument,
    "tools_forbidden": lambda expect: expect.get("tools_order", [])[:1],
    "reply_match": one_character_more,
    "reply_not_match": lambda expect: expect.get("reply_match", [])[:1],
    "replies": one_reply_more,
}


def make_one_expectation_wrong(test, made):
    """Takes the check least `made` so far that the script allows, and its last turn that does. Returns both."""
    for check in sorted(MISTAKES, key=made.__getitem__):
        for number, turn in reversed(list(enumerate(test["turns"], 1))):
            if wrong := MISTAKES[check](turn["expect"]):
                turn["expect"][check] = wrong
                made[check] += 1
                return number, check
    raise AssertionError(f"Nothing can be made wrong in {test['name']}")


@pytest.fixture(scope="module")
def recordings():
    return read_recordings()


@pytest.fixture
def replay(provider, recordings):
    provider.answers = [Replay(recordings)]
    return provider.answers[0]


async def test_every_recording_passes_and_the_model_is_sent_its_history(company, provider, recordings, replay):
    answer = await company.send("POST /v1/agents/airline/check", airline_agent(recordings, provider.model()))

    assert replay.departures == []
    assert answer.status_code == 200, answer.text[:3000]
    assert answer.json()["run"]["tests"]["passed"] == 100
    prompts = sum(message["role"] in ("user", "tool") for each in recordings for message in each.messages)
    assert len(provider.received) == prompts


async def test_every_recording_fails_for_its_one_wrong_expectation(company, provider, recordings, replay):
    document, made = airline_agent(recordings, provider.model()), Counter()
    mistakes = {test["name"]: make_one_expectation_wrong(test, made) for test in document["tests"]}
    assert min(made[check] for check in MISTAKES) >= 10

    answer = await company.call("POST /v1/agents/airline/check", document, 422)

    assert replay.departures == []
    assert (answer["code"], answer["run"]["tests"]["failed"]) == ("tests_failed", 100)
    reasons = {failure["name"]: failure["reason"] for failure in answer["failures"]}
    for name, (turn, check) in mistakes.items():
        assert reasons[name].startswith(f"Turn {turn}: "), name
        assert re.findall(r"`(\w+)` failed", reasons[name]) == [check], name


async def test_the_replay_notices_a_history_that_was_not_recorded(company, provider, recordings, replay):
    document = airline_agent(recordings[:1], provider.model())
    document["tests"][0]["mocks"][0]["output"] += " "

    await company.call("POST /v1/agents/airline/check", document, 424)

    assert replay.departures[0].startswith("Message 7 of task 0 trial 0 is not the recorded one")
