"""A conversation, as a person reads it."""

from greenroom.cli.terminal import quote
from greenroom.core.jsons import Json, JsonObject, as_text

LONGEST_VALUE = 2000


def _brief(value: Json) -> str:
    text = as_text(value)
    more = len(text) - LONGEST_VALUE
    return f"{text[:LONGEST_VALUE]}... ({more:,} more characters)" if more > 0 else text


def show_call(call: JsonObject) -> None:
    ways = {"reported": "reported", "mocked": "mocked", "real": "really ran", "unmocked": "no mock, so not run"}
    told = ", ".join(words for key, words in ways.items() if call.get(key)) if call.get("reported") else ""
    quote("tool", f"{call['name']} {_brief(call['args'])}{told and f' ({told})'}", "cyan")
    for step in call.get("steps", ()):
        how = " (mocked)" if step["mocked"] else " (real)" if step["real"] else ""
        quote("step", f"{step['id'] or step['action']}{how} {_brief(step['input'])}", "cyan")
    if call.get("error"):
        quote("error", call["error"], "red")
    elif "result" in call:
        quote("result", _brief(call["result"]), "cyan")


def show_answer(turn: JsonObject) -> None:
    """What the agent did, in order: in a trial's turn, or in the answer to a production message."""
    replies = turn["replies"]
    if turn.get("calls_known") is False:
        quote("tool", "unknown: the remote did not report its calls", "yellow")
    for found in turn.get("retrieved", ()):
        for passage in found if isinstance(found, list) else [found]:
            quote("passage", _brief(passage), "cyan")
    for position in range(len(replies) + 1):
        for call in turn["tool_calls"]:
            if min(call.get("after_replies", len(replies)), len(replies)) == position:
                show_call(call)
        for reply in replies[position : position + 1]:
            quote("agent", reply["text"])
            for option in reply["menu"] or ():
                quote("option", f"[{option['id']}] {option['label']}")
    for message in turn["outbox"]:
        quote("outbox", f"to {message['to']}: {message['text']}")
    for error in turn["errors"]:
        quote("error", error, "red")
    for state in ("paused", "lost", "ended"):
        if turn[state]:
            quote("state", state)
    if turn["transferred_to"]:
        quote("state", f"transferred to {turn['transferred_to']}")


def show_offered_mock(mock: Json) -> None:
    if mock:
        quote("mock", "Add this to the test's `mocks`, with the answer that you expect:", "yellow")
        quote("", as_text(mock), "yellow")


def show_trial(trial: JsonObject) -> None:
    for turn in trial["turns"]:
        if turn["user"] is not None:
            quote("user", turn["user"])
        show_answer(turn)
        for check in turn["checks"]:
            if not check["passed"]:
                colour = "yellow" if check["soft"] else "red"
                quote("expected", f"{check['check']}: {check['expected']}{' (soft)' * check['soft']}", colour)
                for label, text in (("got", check["actual"]), ("judge", check.get("reason"))):
                    if text:
                        quote(label, _brief(text), colour)
    show_offered_mock(trial["offered_mock"])
