"""How a command ends when it cannot do its job."""

from typing import NoReturn

import typer

BAD_INPUT = 2


def refuse(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(BAD_INPUT)
