"""How a command ends when it cannot do its job."""

from typing import NoReturn

import typer

PASSED = 0
FAILED = 1
BAD_INPUT = 2
NO_VERDICT = 3
INTERRUPTED = 130


class Stop(Exception):
    """Ends a client command with these lines, on standard error."""

    def __init__(self, exit_code: int, *lines: str) -> None:
        super().__init__(*lines)
        self.exit_code = exit_code
        self.lines = lines


def refuse(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(BAD_INPUT)
