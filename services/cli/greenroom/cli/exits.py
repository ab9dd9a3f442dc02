"""Defines the exit codes, and the ways in which a command ends when it cannot do its job."""

from typing import NoReturn

import typer

PASSED = 0
FAILED = 1
BAD_INPUT = 2
NO_VERDICT = 3
INTERRUPTED = 130


class CommandError(Exception):
    """An error that ends a client command with an exit code. Its lines are printed on standard error."""

    def __init__(self, exit_code: int, *lines: str) -> None:
        super().__init__(*lines)
        self.exit_code = exit_code
        self.lines = lines


def refuse(message: str) -> NoReturn:
    """End a server command with this message on standard error, and the exit code for bad input."""
    typer.echo(message, err=True)
    raise typer.Exit(BAD_INPUT)
