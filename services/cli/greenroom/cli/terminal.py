"""All that the client prints. Text from a user, a model or a server stays text."""

import json
from collections.abc import Iterable, Sequence

import typer

from greenroom.core.jsons import Json
from greenroom.core.printable import loggable


def say(line: str = "", colour: str | None = None) -> None:
    """One line of the result, on standard output."""
    typer.secho(loggable(line), fg=colour)


def note(line: str) -> None:
    """One line beside the result, on standard error."""
    typer.echo(loggable(line), err=True)


def quote(label: str, text: str, colour: str | None = None) -> None:
    """Each line follows a bar, so that none can pass for Greenroom's own, or for a command to a CI server."""
    for number, line in enumerate(text.split("\n")):
        say(f"  {'' if number else label:>8} | {line}", colour)


def say_json(value: Json) -> None:
    typer.echo("\n".join(map(loggable, json.dumps(value, indent=2).split("\n"))))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([loggable("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def when(moment: str | None) -> str:
    """The API's times are in UTC."""
    return f"{moment[:16].replace('T', ' ')}Z" if moment else ""
