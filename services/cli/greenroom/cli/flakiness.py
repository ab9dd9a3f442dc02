"""`flakiness`."""

from typing import Annotated

import typer

from greenroom.cli.client import connect
from greenroom.cli.sources import AgentOption, JsonFlag, SourceArgument, named, opened
from greenroom.cli.terminal import say, say_json, table
from greenroom.cli.testing import validation_of
from greenroom.core.jsons import JsonObject

app = typer.Typer()


def _percent(rate: float) -> str:
    return ">99%" if 0.99 < rate < 1 else "<1%" if 0 < rate < 0.01 else f"{rate:.0%}"


def _chance(chance: JsonObject) -> str:
    return f"{_percent(chance['expected'])} ({_percent(chance['observed'])} at observed rates)"


def _row(test: JsonObject) -> list[object]:
    figures = ["-", "-"]
    if test["judged"]:
        figures = [" to ".join(map(_percent, test["interval"])), _percent(test["pass_chance"]["expected"])]
    setting = f"{test['repeat']} at {test['min_pass_rate']:g}"
    return [test["standing"], f"{test['passed']}/{test['judged']}", figures[0], setting, figures[1], test["name"]]


@app.command()
def flakiness(
    given: SourceArgument = None,
    agent: AgentOption = None,
    ref: Annotated[str | None, typer.Option(help="A release, tag or content hash, in place of the content.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show each test's record across runs, and the repeats that would suit it."""
    source, client = named(given, agent), connect()
    if ref is None and source.file:
        ref = validation_of(client, opened(source))["content_hash"]
    path = source.path("flakiness")
    found = client.get(path, ref=ref, limit=1)
    tests, summary = list(client.items(path, ref=found["content_hash"])), found["summary"]
    if as_json:
        say_json(found | {"items": tests, "next_cursor": None})
        return
    table(["STANDING", "PASSED", "95% INTERVAL", "REPEATS", "PASSES", "TEST"], map(_row, tests))
    for test in tests:
        if better := test["suggestion"]:
            say(f"For `{test['name']}`, set repeat: {better['repeat']} and min_pass_rate: {better['min_pass_rate']:g}.")
            say(f"  Unchanged, it would pass {_chance(better['pass_chance'])}.")
            broken, now = _percent(better["broken_pass_chance"]), _percent(test["broken_pass_chance"])
            say(f"  An agent that fails half its trials would pass {broken}, against {now} now.")
    if summary["little_evidence"]:
        say(f"Little evidence: {summary['little_evidence']} of these have fewer than 20 judged trials.")
    if summary["gate_chance"] is None:
        say("The chance of passing the gate is unknown until this agent has played every test.")
        return
    say(f"Chance that the unchanged agent passes the gate: {_chance(summary['gate_chance'])}.")
    if summary["suggestions"]:
        say(f"With the suggestions: {_chance(summary['gate_chance_with_suggestions'])}.")
