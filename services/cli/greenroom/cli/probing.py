"""`probe`."""

from typing import Annotated

import typer

from greenroom.cli.client import connect, path_of
from greenroom.cli.exits import FAILED, PASSED
from greenroom.cli.outcome import exit_code_of
from greenroom.cli.playing import play
from greenroom.cli.sources import AgentOption, JsonFlag, SourceArgument, named, opened
from greenroom.cli.terminal import say, say_json, table
from greenroom.core.jsons import JsonObject

app = typer.Typer()


def _show(run: JsonObject, found: JsonObject, code: int) -> None:
    rows = ([test["finding"], ", ".join(test["passed_by"]) or "-", test["name"]] for test in found["tests"])
    table(["FINDING", "PASSED BY", "TEST"], rows)
    for agent in found["agents"]:
        if not agent["noticed"]:
            said = "No test noticed" if agent["noticed"] is False else "No test could tell"
            say(": ".join(filter(None, (said, agent["name"], agent["excerpt"]))))
    for tool in found["unexercised_tools"]:
        say(f"No test exercises the tool `{tool}`.")
    if run["reason"]:
        say(run["reason"], "yellow")
    sharp = sum(test["finding"] == "sharp" for test in found["tests"])
    verdict = f"Of {len(found['tests'])} probed: {len(found['weak_tests'])} weak, {sharp} sharp."
    say(verdict, {PASSED: "green", FAILED: "red"}.get(code, "yellow"))


@app.command()
def probe(
    given: SourceArgument = None,
    agent: AgentOption = None,
    only: Annotated[list[str] | None, typer.Option(help="Probe this test, dataset or case. Repeatable.")] = None,
    folder: Annotated[str | None, typer.Option(help="Probe the tests in this folder and those under it.")] = None,
    remove_paragraphs: Annotated[
        bool, typer.Option("--remove-paragraphs", help="Also play the real model without each paragraph.")
    ] = False,
    remove_tools: Annotated[
        bool, typer.Option("--remove-tools", help="Also play the real model without each tool.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find tests that broken agents pass. Exits 0 all sharp, 1 weak tests, 2 bad input, 3 no verdict."""
    source, client = opened(named(given, agent)), connect()
    removals = {"remove_paragraphs": remove_paragraphs, "remove_tools": remove_tools}
    run = play(client, source, {"only": only or None, "folder": folder} | removals, "probes")
    found, code = client.get(path_of("runs", run["id"], "probe")), exit_code_of(run)
    if as_json:
        say_json({"run": run} | found)
    else:
        _show(run, found, code)
    raise typer.Exit(code)
