"""Turns GPT-4o's recorded airline conversations into scripts and mocks, and provides a model that replays them.

The recordings are Sierra Research's, from tau-bench (github.com/sierra-research/tau-bench, MIT). They are read from
beside the checkout, and are no part of it.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.providers import Call, Raw, Reply

RECORDINGS = Path(__file__).resolve().parents[3] / "shared" / "data" / "tau-bench-airline.jsonl"

# Recordings of one task can begin alike, so the prompt ends with the name of the one to replay.
_MARK = "\n\nRecording: "


@dataclass(frozen=True)
class Recording:
    name: str
    messages: list[dict]
    """The messages from the system prompt on, without the contact's goodbye, which nobody answered."""


def read_recordings():
    recordings = []
    for row in map(json.loads, RECORDINGS.read_bytes().splitlines()):
        messages = row["traj"][:-1] if row["traj"][-1]["role"] == "user" else row["traj"]
        # The API has no use for the tool's name on a result, and Greenroom sends none.
        messages = [{key: value for key, value in message.items() if key != "name"} for message in messages]
        recordings.append(Recording(f"task {row['task_id']} trial {row['trial']}", messages))
    return recordings


def _calls(messages):
    """Return each call's tool, with matchers for exactly its arguments."""
    return [
        (function["name"], {name: {"equals": value} for name, value in json.loads(function["arguments"]).items()})
        for function in (call["function"] for message in messages for call in message.get("tool_calls", []))
    ]


def _turn(messages):
    replies = [message["content"] for message in messages if message["role"] == "assistant" and message["content"]]
    expect = {"replies": {"min": len(replies), "max": len(replies)}}
    if replies:
        expect["reply_match"] = [rf"\A{re.escape(reply)}\Z" for reply in replies]
    if calls := _calls(messages):
        expect["tools_required"] = [{"name": tool, "args": args} for tool, args in calls]
        expect["tools_order"] = [tool for tool, _ in calls]
    return {"user": messages[0]["content"], "expect": expect}


def script(recording):
    """Return a test that passes only if the agent does what was recorded."""
    messages = recording.messages
    starts = [place for place, message in enumerate(messages) if message["role"] == "user"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    return {
        "name": recording.name,
        "variables": {"recording": recording.name},
        "mocks": [
            {"tool": tool, "when": args, "times": 1, "output": result}
            for (tool, args), result in zip(_calls(messages), results, strict=True)
        ],
        "turns": [_turn(messages[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)],
    }


def airline_agent(recordings, model):
    """Return a document with a script for each recording. Tools take any arguments, as no schema was recorded."""
    (policy,) = {recording.messages[0]["content"] for recording in recordings}
    tools = sorted({tool for recording in recordings for tool, _ in _calls(recording.messages)})
    return {
        "model": model,
        "system_prompt": policy + _MARK + "{{ recording }}",
        "context": False,
        "tools": [{"name": tool, "parameters": {"type": "object"}} for tool in tools],
        "tests": [script(recording) for recording in recordings],
    }


class Replay:
    """An answer for `ProviderServer` that says what the recorded model said next, given the recorded history."""

    def __init__(self, recordings):
        self._messages = {recording.name: recording.messages for recording in recordings}
        self.departures = []
        """A description of each request whose history was not the recorded one."""

    def __call__(self, received):
        system, *history = received.body["messages"]
        policy, _, name = system["content"].rpartition(_MARK)
        recorded = self._messages[name]
        for place, sent in enumerate([system | {"content": policy}, *history]):
            if [sent] != recorded[place : place + 1]:
                self.departures.append(f"Message {place} of {name} is not the recorded one: {sent}")
                return Raw(400, {"error": {"message": self.departures[-1]}})
        if len(history) + 1 == len(recorded):
            return Reply()  # The recording was cut after a tool's result, as it is at a transfer.
        answer = recorded[len(history) + 1]
        calls = [
            Call(call["function"]["name"], call["function"]["arguments"], call["id"])
            for call in answer.get("tool_calls", [])
        ]
        return Reply(answer["content"] or "", calls)
