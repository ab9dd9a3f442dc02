"""`pull`, `push` and `cases`: between files and the saved draft."""

import re
from pathlib import Path
from typing import Annotated

import typer

from greenroom.cli.client import Refused, connect
from greenroom.cli.exits import BAD_INPUT, Stop
from greenroom.cli.sources import AgentOption, Source, named, opened, read_file, write_file
from greenroom.cli.terminal import note, say, say_json
from greenroom.cli.writing import written_for

app = typer.Typer()

AgentName = Annotated[str, typer.Argument(help="A saved agent's name.")]


@app.command()
def pull(
    agent: AgentName,
    file: Annotated[Path | None, typer.Argument(help="A .yaml or .json file.  [default: print JSON]")] = None,
    release: Annotated[str | None, typer.Option(help="A release or tag, in place of the draft.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Fetch an agent's draft, or one of its releases."""
    source, client = Source(agent), connect()
    if release is None:
        document = client.get(source.path("draft"))
    else:
        document = client.get(source.path("releases", release))["document"]
    if file is None:
        say_json(document)
    else:
        write_file(file, written_for(file, document), overwrite=overwrite)
        say(f"Wrote {file}.")


@app.command()
def push(
    file: Annotated[str | None, typer.Argument(help="An agent file.  [default: the one here]")] = None,
    agent: AgentOption = None,
) -> None:
    """Save a file as the agent's draft, without releasing it."""
    source = opened(named(file, agent))
    if source.document is None:
        raise Stop(BAD_INPUT, "Name the .yaml or .json file to save.")
    with source.locating():
        saved = connect().call("PUT", source.path("draft"), source.document)
    say(f"Saved the draft of {source.agent}. Content hash {saved['content_hash'][:12]}.")
    if saved["live_release_id"] is None:
        note("Until the first release, the draft answers production messages.")


@app.command()
def cases(
    agent: AgentName,
    dataset: Annotated[str, typer.Argument(help="A dataset of its draft.")],
    file: Annotated[Path, typer.Argument(help="A CSV, xlsx or JSON Lines file.")],
    charset: Annotated[str, typer.Option(help="A text file's encoding, such as windows-1252.")] = "utf-8",
) -> None:
    """Replace the cases of a saved draft's dataset with a file's."""
    if not re.fullmatch(r"[\w.:-]+", charset, re.ASCII):
        raise Stop(BAD_INPUT, "--charset takes the name of an encoding, such as windows-1252.")
    path = Source(agent).path("datasets", dataset, "cases")
    label = {"Content-Type": f"application/octet-stream; charset={charset}"}
    try:
        saved = connect().call("PUT", path, read_file(file), label)
    except Refused as refusal:
        # The server's advice names a header, which here is an option.
        lines = (line.replace("Content-Type: text/csv; charset=", "--charset ") for line in refusal.lines)
        raise Stop(refusal.exit_code, *lines) from None
    say(f"The dataset `{dataset}` has {saved['cases']} cases.")
    if saved["unused_columns"]:
        note(f"Columns that nothing uses: {', '.join(saved['unused_columns'])}")
