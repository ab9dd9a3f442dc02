"""Stand-ins for the judge and the simulated user, to give a ProviderServer as answers."""

import json
import re

from tests.support.providers import Reply


def is_judge(received):
    return received.body["messages"][0]["content"].startswith("You are the judge")


def is_simulator(received):
    return received.body["messages"][0]["content"].startswith("You are playing a person")


def case_of(received):
    """The data and the criteria that the judge was given."""
    prompt = received.body["messages"][-1]["content"]
    data = json.loads(re.search(r"^Data:\n`{3,}json\n(.*)$", prompt, re.M)[1])
    return data, re.findall(r"^\d+\. (.*)$", prompt.rpartition("\nCriteria:\n")[2], re.M)


def verdicts(*met):
    entries = [
        {
            "criterion": n,
            "reason": "It is there." if each else "It is not there.",
            "verdict": "pass" if each else "fail",
        }
        for n, each in enumerate(met, 1)
    ]
    return json.dumps({"verdicts": entries})


def literal_judge(received):
    """A criterion is met if its last word is in the agent's part of the transcript, or in the argument."""
    data, criteria = case_of(received)
    evidence = [entry for entry in data["transcript"] if entry["role"] == "agent"] if "transcript" in data else data
    return Reply(verdicts(*(each.split()[-1] in json.dumps(evidence, ensure_ascii=False) for each in criteria)))


def scenario(*lines):
    return json.dumps(lines)


def reciting_user(received):
    """Says the lines of a `scenario` in order. The last one repeats."""
    messages = received.body["messages"]
    lines = json.loads(re.search(r"Your scenario:\n(.*)", messages[0]["content"])[1])
    return Reply(lines[min(sum(message["role"] == "assistant" for message in messages), len(lines) - 1)])


def in_roles(agent, judge=literal_judge, user=reciting_user):
    """One answer for a server that plays all three."""
    return lambda received: (judge if is_judge(received) else user if is_simulator(received) else agent)(received)
