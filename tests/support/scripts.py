"""Playing many scripts in one run, against a stand-in model that does what each user message tells it to."""

import json

from tests.support.providers import Call, Reply

HTTP = "actions/network/http/request/send"
SEND = "actions/messaging/contact/send"


def turn(*answers, **expect):
    """A turn in which the model gives these answers in order: text, a `call`, or a Reply's fields."""
    answers = [{"text": answer} if isinstance(answer, str) else answer for answer in answers]
    return {"user": json.dumps(answers)} | ({"expect": expect} if expect else {})


def call(name, arguments=None, id="call_1", **more):
    return {"calls": [[name, more if arguments is None else arguments, id]]}


def together(*calls):
    return {"calls": [each for one in calls for each in one["calls"]]}


def obeys(received):
    """Once its answers run out it says nothing. To a message that is not a `turn`, it says the message back."""
    messages = received.body["messages"]
    last = max(n for n, message in enumerate(messages) if message["role"] == "user")
    if not (text := messages[last]["content"]).startswith("["):
        return Reply(text)
    answers = json.loads(text)[sum(message["role"] == "assistant" for message in messages[last:]) :]
    answer = answers[0] if answers else {}
    return Reply(**answer | {"calls": [Call(*each) for each in answer.get("calls", ())]})


def tool(name, *steps, **fields):
    return {"name": name, "parameters": {"type": "object"}, "steps": list(steps), **fields}


def step(action, id=None, **given):
    action = action if action.startswith("actions/") else f"actions/{action}"
    return {"action": action, "input": given} | ({"id": id} if id else {})


def script(*turns, **fields):
    return {"turns": list(turns), **fields}


async def play(company, provider, scripts, model=obeys, **agent):
    """Each script's trial, by name. A script may be a single turn."""
    provider.answers = [model]
    tests = [{"name": name} | (each if "turns" in each else script(each)) for name, each in scripts.items()]
    run = await company.run({"model": provider.model(), "context": False, **agent, "tests": tests})
    return {trial["test"]: trial for trial in await company.trials(run)}


def outcomes(trials):
    """The first check that failed in each trial, or else its status."""
    return {
        name: next((c["check"] for c in trial["checks"] if not c["passed"] and not c["soft"]), trial["status"])
        for name, trial in trials.items()
    }


def results(trial):
    """What the model was handed, for each of its calls."""
    return [message["content"] for message in trial["trace"]["messages"] if message["role"] == "tool"]
