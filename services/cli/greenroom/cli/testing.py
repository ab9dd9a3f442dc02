"""`validate`, `test` and `revision`."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from greenroom.cli import outcome
from greenroom.cli.client import Client, connect, faults_in
from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.playing import play
from greenroom.cli.sources import SUFFIXES, AgentOption, JsonFlag, Source, SourceArgument, named, opened, write_file
from greenroom.cli.terminal import note, say, say_json
from greenroom.core.jsons import JsonObject

app = typer.Typer()


def validation_of(client: Client, source: Source) -> JsonObject:
    with source.locating():
        found: JsonObject = client.call("POST", source.path("validate"), {"document": source.document})
    return found


@app.command()
def validate(given: SourceArgument = None, agent: AgentOption = None, as_json: JsonFlag = False) -> None:
    """Find an agent's mistakes, without calling a model."""
    source = opened(named(given, agent))
    found = validation_of(connect(), source)
    if as_json:
        say_json(found)
    for line in source.located(faults_in(found["warnings"]), "warning"):
        note(line)
    for reason in found["untestable_reasons"]:
        note(f"Not testable: {reason}")
    if found["errors"]:
        raise Stop(BAD_INPUT, *source.located(faults_in(found["errors"])))
    if not as_json:
        say(f"Valid. Content hash {found['content_hash'][:12]}.")
        say(f"Gate: {'open' if found['gate']['open'] else 'shut'}. {found['gate']['reason']}")


def _tell(
    client: Client, run: JsonObject, reports: dict[str, Path], as_json: bool, caveat: str | None, more: JsonObject
) -> NoReturn:
    for form, file in reports.items():
        write_file(file, outcome.report_of(client, run, form))
    if as_json:
        outcome.show_run_as_json(client, run, more)
        for line in filter(None, (run.get("not_sealed"), caveat)):
            note(line)
    else:
        outcome.show_run(client, run)
        if caveat:
            say(caveat, "yellow")
    raise typer.Exit(outcome.exit_code_of(run))


@app.command()
def test(
    given: SourceArgument = None,
    agent: AgentOption = None,
    only: Annotated[list[str] | None, typer.Option(help="Play this test, dataset or dataset/case. Repeatable.")] = None,
    folder: Annotated[str | None, typer.Option(help="Play the tests in this folder and those under it.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Play this dataset alone.")] = None,
    repeat: Annotated[int | None, typer.Option(help="Play each test this often, in place of its own repeat.")] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first test that fails.")] = False,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="Stop repeating a test once it is settled.")] = False,
    release: Annotated[str | None, typer.Option(help="Have this release's agent play the tests.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Have this Python function play the tests.")
    ] = None,
    as_json: JsonFlag = False,
    junit: Annotated[Path | None, typer.Option(help="Write a JUnit report to this file.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a Markdown report to this file.")] = None,
) -> None:
    """Play an agent's tests. Exits 0 passed, 1 failed, 2 bad input, 3 no verdict."""
    source = named(given, agent)
    reports = {form: file for form, file in (("junit", junit), ("markdown", markdown)) if file}
    for form, file in reports.items():
        if file.suffix.lower() in SUFFIXES or (source.file and file == source.file):
            raise Stop(BAD_INPUT, f"--{form} takes the file to write its report to, and {file} may be an agent's.")
        # Whatever happens next, an earlier run's green report must not pass for this one's.
        write_file(file, b"")
    if junit and markdown and junit.resolve() == markdown.resolve():
        raise Stop(BAD_INPUT, "--junit and --markdown each need a file of their own.")
    options = {"only": only or None, "folder": folder, "dataset": dataset, "repeat": repeat, "release": release}
    source, options = opened(source), options | {"fail_fast": fail_fast, "stop_early": stop_early}
    if target is None:
        client = connect()
        run = play(client, source, options)
        _tell(client, run, reports, as_json, outcome.caveat_of(run), {})
    if release is not None:
        raise Stop(BAD_INPUT, "--release and --target each name the agent that plays. Give one.")
    from greenroom.cli.targets import targeted

    with targeted(target, source, reports.values()) as served:
        run = play(served.client, served.source, options | {"counts_for_gate": False})
        served.require_unchanged()
        about = {"target": {"name": target, "revision": served.revision, "opens_gate": False}}
        _tell(served.client, run, reports, as_json, served.caveat, about)


@app.command()
def revision(
    without: Annotated[
        list[Path] | None, typer.Option(help="Leave out this file, such as a report. Repeatable.")
    ] = None,
) -> None:
    """Print the revision of the code here, for `remote.revision`."""
    from greenroom.cli.revisions import work_tree_here

    say(work_tree_here(without or ()).revision())
