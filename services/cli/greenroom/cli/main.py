"""The `greenroom` command."""

import io
import sys
from typing import Annotated

import typer

from greenroom.cli import (
    chatting,
    company,
    comparing,
    console,
    drafts,
    flakiness,
    probing,
    releasing,
    servers,
    starting,
    testing,
)
from greenroom.cli.exits import Stop
from greenroom.cli.terminal import note

# A traceback that showed local variables would show keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _module in (starting, testing, comparing, probing, flakiness, releasing, chatting, drafts, console, servers):
    app.add_typer(_module.app)
app.add_typer(company.secrets, name="secrets")
app.add_typer(company.keys, name="keys")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"greenroom {version('greenroom')}")
        raise typer.Exit


@app.callback()
def _greenroom(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Tests AI agents, and will not release one that fails."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A reply must not crash a terminal that lacks its letters.
    try:
        app(prog_name="greenroom")
    except Stop as stop:
        for line in stop.lines:
            note(line)
        sys.exit(stop.exit_code)
