"""Shows how far a run has come: a bar on a terminal, and a rare line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from greenroom.cli.terminal import note
from greenroom.core.jsons import JsonObject

LOG_SECONDS = 30

Watcher = Callable[[JsonObject], None]


def _ended(run: JsonObject) -> int:
    return int(run["trials"]["total"] - run["trials"]["pending"])


def _tally(run: JsonObject) -> str:
    if run["status"] == "queued":
        return "waiting for a worker"
    left = run["regression"] and run["regression"]["live_trials"].get("pending")
    live = f", {left} left for the live release" if left else ""
    return f"{run['trials']['passed']} passed, {run['trials']['failed']} failed{live}"


@contextmanager
def watching() -> Iterator[Watcher]:
    """Yields what to call with each state of the run."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(run: JsonObject) -> None:
            nonlocal last
            if time.monotonic() - last >= LOG_SECONDS:
                last = time.monotonic()
                note(f"{_ended(run)}/{run['trials']['total']} trials: {_tally(run)}")

        yield log
        return

    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}", progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda run: bar.update(
            task, total=run["trials"]["total"], completed=_ended(run), description=_tally(run), refresh=True
        )
