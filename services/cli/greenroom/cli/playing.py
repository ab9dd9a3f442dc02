"""Takes a run from its start to its end: waits its turn, follows it, and cancels it on Ctrl-C."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from greenroom.cli.client import Client, Refused, Unreachable, path_of
from greenroom.cli.exits import INTERRUPTED, Stop
from greenroom.cli.progress import Watcher, watching
from greenroom.cli.sources import Source
from greenroom.cli.terminal import note
from greenroom.core.jsons import JsonObject

POLL_SECONDS = 0.5
OUTAGE_SECONDS = 30
GROUPING_SECONDS = 15
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def _signals_held() -> Iterator[None]:
    """The first signal takes effect when the block ends. A second does at once."""
    held: list[int] = []

    def hold(number: int, _frame: object) -> None:
        if held:
            raise KeyboardInterrupt
        held.append(number)

    for number in _SIGNALS:
        signal.signal(number, hold)
    try:
        yield
    finally:
        # A CI server stops a job with SIGTERM, and that should cancel the run too.
        for number in _SIGNALS:
            signal.signal(number, signal.default_int_handler)
        if held:
            raise KeyboardInterrupt


def _follow(client: Client, run_id: str, watch: Watcher = lambda _: None) -> JsonObject:
    """The run once it has ended. It outlasts a restart of the server."""
    heard = time.monotonic()
    while True:
        try:
            run: JsonObject = client.get(path_of("runs", run_id), wait=POLL_SECONDS)
        except Unreachable as error:
            if time.monotonic() - heard > OUTAGE_SECONDS:
                raise Unreachable(f"{error.lines[0]} The run {run_id} may still be playing.") from None
            time.sleep(POLL_SECONDS)
            continue
        heard = time.monotonic()
        watch(run)
        if run["finished_at"]:
            return run


def _cancel(client: Client, run_id: str) -> Stop:
    try:
        run = client.call("POST", path_of("runs", run_id, "cancel"))
    except Stop as error:
        return Stop(INTERRUPTED, *error.lines, f"The run {run_id} could not be cancelled, and may still be playing.")
    return Stop(INTERRUPTED, f"Interrupted. The run {run_id} ended as {run['status']}.")


def play(client: Client, source: Source, options: JsonObject, route: str = "runs") -> JsonObject:
    """The finished run. Only a run that was started here is ever cancelled."""
    run_id = None
    try:
        while run_id is None:
            try:
                # Interrupted in here, the server would start a run whose id is never heard.
                with _signals_held(), source.locating():
                    run_id = client.call("POST", source.path(route), options | {"document": source.document})["id"]
            except Refused as refusal:
                if refusal.code != "run_active":
                    raise
                note(f"Waiting: `{source.agent}` is busy with the run {refusal.problem['run_id']}.")
                _follow(client, refusal.problem["run_id"])
        note(f"Testing {source.file or f'the draft of {source.agent}'} in the run {run_id}.")
        with watching() as watch:
            run = _follow(client, run_id, watch)
        if run["grouping"] == "pending":
            run = client.get(path_of("runs", run_id), wait=GROUPING_SECONDS)
        return run
    except KeyboardInterrupt:
        raise _cancel(client, run_id) if run_id else Stop(INTERRUPTED, "Interrupted before a run started.") from None
