"""`compare`."""

from typing import Annotated

import typer

from greenroom.cli.client import connect, path_of
from greenroom.cli.sources import JsonFlag
from greenroom.cli.terminal import note, say, say_json, table

app = typer.Typer()


@app.command()
def compare(
    runs: Annotated[list[str], typer.Argument(help="The ids of 2 to 10 runs. The first is the baseline.")],
    as_json: JsonFlag = False,
) -> None:
    """Show which tests got better or worse between runs."""
    client, path, ids = connect(), path_of("comparisons"), ",".join(runs)
    found, tests = client.get(path, runs=ids, limit=1), list(client.items(path, runs=ids))
    if as_json:
        say_json(found | {"items": tests, "next_cursor": None})
        return
    for warning in found["warnings"]:
        note(warning)
    rows = []
    for each in tests:
        changes = [difference["change"] for difference in each["changes"]]
        if set(changes) != {"same"}:
            scores = (f"{result['passed']}/{result['judged']}" if result else "-" for result in each["results"])
            rows.append([", ".join(changes), *scores, each["test"]])
    if rows:
        table(["CHANGE", *(run["id"] for run in found["runs"]), "TEST"], rows)
    for summary in found["summary"]:
        say(f"{summary['run_id']}: {', '.join(f'{n} {change}' for change, n in summary['tests'].items() if n)}")
        say(f"  {summary['regression']['result'].replace('_', ' ').capitalize()}. {summary['regression']['summary']}")
