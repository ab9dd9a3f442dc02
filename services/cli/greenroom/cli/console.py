"""`console`."""

import typer

from greenroom.cli.client import connect, path_of
from greenroom.cli.terminal import note, say

app = typer.Typer()


@app.command()
def console() -> None:
    """Print a link that signs a browser in to the console."""
    client = connect()
    link = client.call("POST", path_of("sessions", "links"))
    note("This link works once, within ten minutes.")
    say(client.url.rstrip("/") + link["path"])
