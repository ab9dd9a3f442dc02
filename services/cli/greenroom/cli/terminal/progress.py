"""Shows a run's progress, as a bar on a terminal or as an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from greenroom.cli.terminal.output import print_note
from greenroom.core.jsons import JsonObject

LOG_SECONDS = 30

ProgressCallback = Callable[[JsonObject], None]


def _count_finished(run: JsonObject) -> int:
    return int(run["trials"]["total"] - run["trials"]["pending"])


def _describe_progress(run: JsonObject) -> str:
    if run["status"] == "queued":
        return "waiting for a worker"
    left = run["regression"] and run["regression"]["live_trials"].get("pending")
    live = f", {left} left for the live release" if left else ""
    return f"{run['trials']['passed']} passed, {run['trials']['failed']} failed{live}"


@contextmanager
def progress_display() -> Iterator[ProgressCallback]:
    """Yield a function to call with each new state of the run."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(run: JsonObject) -> None:
            nonlocal last
            if time.monotonic() - last >= LOG_SECONDS:
                last = time.monotonic()
                print_note(f"{_count_finished(run)}/{run['trials']['total']} trials: {_describe_progress(run)}")

        yield log
        return

    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}", progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda run: bar.update(
            task,
            total=run["trials"]["total"],
            completed=_count_finished(run),
            description=_describe_progress(run),
            refresh=True,
        )
