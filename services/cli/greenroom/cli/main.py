"""The `greenroom` command."""

from typing import Annotated

import typer

from greenroom.cli import servers

# A traceback that showed local variables would show keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(servers.app)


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
    app(prog_name="greenroom")
