"""Restarts the stack's child processes when they end, with longer pauses for one that keeps failing."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import ChildProcess

POLL_SECONDS = 0.1
MAX_PAUSE_SECONDS = 10
# A child that ran for this long was healthy, so it is restarted without a pause.
STEADY_SECONDS = 5


class Service:
    """A child process that is started again whenever it ends. `pid` is that of the last one to become ready."""

    def __init__(self, start: Callable[[], ChildProcess], ready: Callable[[], bool] = lambda: True) -> None:
        self._start = start
        self._ready = ready
        self.child = start()
        self.pid = self.child.pid
        self._started_at = time.monotonic()
        self._restart_at: float | None = None
        self._pause = 0.0

    def wait_until_ready(self) -> None:
        self.child.wait_until(self._ready)

    def poll(self) -> bool:
        """Notice that the child has ended, and restart it when its pause is over. Returns whether `pid` changed."""
        if self._restart_at is None and not self.child.running:
            self.child.stop()
            command = self.child.command
            self._plan_restart(f"{command.name} {self.child.exit_description} (see {command.log}).")
        if self._restart_at is not None and time.monotonic() >= self._restart_at:
            self._restart()
        if self._restart_at is None and self.pid != self.child.pid and self._ready():
            self.pid = self.child.pid
            return True
        return False

    def _restart(self) -> None:
        self._restart_at = None
        self._started_at = time.monotonic()
        try:
            self.child = self._start()
        except (CannotStart, OSError) as error:
            self._plan_restart(str(error))

    def _plan_restart(self, reason: str) -> None:
        now = time.monotonic()
        pause = 0 if now - self._started_at >= STEADY_SECONDS else self._pause
        self._restart_at = now + pause
        self._pause = min(max(2 * pause, 0.25), MAX_PAUSE_SECONDS)
        with suppress(OSError):  # a closed pipe or terminal is no reason to stop the stack
            print(f"{reason} Starting it again{f' in {pause:g} s' if pause else ''}.", file=sys.stderr, flush=True)


def supervise(services: Sequence[Service], pids_changed: Callable[[], None]) -> NoReturn:
    while True:
        for service in services:
            if service.poll():
                pids_changed()
        time.sleep(POLL_SECONDS)
