"""Starts and stops child processes that cannot outlive this one, however it ends."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from greenroom.dev.errors import CannotStart

START_SECONDS = 120
STOP_SECONDS = 5
MAX_LOG_BYTES = 10_000_000


def greenroom_command(*arguments: str) -> list[str]:
    """Return the command line that runs `greenroom` under this Python."""
    # -P: a file in the user's current folder must not stand in for a module.
    return [sys.executable, "-P", "-m", "greenroom.cli", *arguments]


def run_on_exit(script: str, *arguments: str, keep_open: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Run a shell script once this process has ended, even by `kill -9`, or once `communicate()` is called.

    The shell waits on a pipe that only this process holds open. It leads a process group of its own, and keeps the
    descriptors in `keep_open` open, with their locks, until it is done.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT QUIT TERM; read -r _; {script}", "greenroom-tether", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        pass_fds=keep_open,
        process_group=0,
    )


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[Path]:
    """Yield a folder that only this user can enter. It is removed when the block ends or this process dies."""
    folder = tempfile.mkdtemp(prefix="greenroom-", dir=parent)
    # The script tries twice, in case a child was still writing there.
    remover = run_on_exit('command -p rm -rf "$1" || { command -p sleep 1; command -p rm -rf "$1"; }', folder)
    try:
        yield Path(folder)
    finally:
        remover.communicate()


@dataclass(frozen=True, slots=True)
class OsAccount:
    """The user and group that a process runs as."""

    uid: int
    gid: int


@dataclass(frozen=True, slots=True)
class Command:
    """A program to run, with its log file and the signals that stop it."""

    name: str
    arguments: Sequence[str | Path]
    log: Path
    environment: Mapping[str, str] = field(repr=False)
    folder: Path | None = None
    account: OsAccount | None = None
    descriptors: Sequence[int] = ()
    stop_signal: signal.Signals = signal.SIGTERM
    stop_seconds: float = STOP_SECONDS
    kill_signal: signal.Signals = signal.SIGKILL


class ChildProcess:
    """A running command. It, and whatever it starts, gets its `kill_signal` if this process dies."""

    def __init__(self, command: Command) -> None:
        self.command = command
        account = command.account
        if command.log.exists() and command.log.stat().st_size > MAX_LOG_BYTES:
            command.log.replace(command.log.with_suffix(".old.log"))
        with command.log.open("ab") as log:
            self._log_start = log.tell()
            # The watchdog kills its process group when this process dies. It starts first and the child joins
            # that group, so there is no moment at which the child could be left behind.
            self._watchdog = run_on_exit('kill -s "$1" 0; kill -s CONT 0', command.kill_signal.name.removeprefix("SIG"))
            try:
                self._process = subprocess.Popen(
                    command.arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=command.environment,
                    cwd=command.folder,
                    pass_fds=command.descriptors,
                    process_group=self._watchdog.pid,
                    user=account.uid if account else None,
                    group=account.gid if account else None,
                    extra_groups=[] if account else None,
                )
            except OSError as error:
                self._watchdog.communicate()
                raise CannotStart(f"Could not start {command.name}: {error}") from error

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_description(self) -> str:
        """A phrase that says how the process ended, such as "exited with status 1"."""
        code = self._process.returncode
        return f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"

    def wait_until(self, ready: Callable[[], bool], seconds: float = START_SECONDS) -> None:
        """Wait for `ready()`. Raises `CannotStart`, with the log's last lines, if the child ends or time runs out."""
        deadline = time.monotonic() + seconds
        while not ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {seconds} s")
            time.sleep(0.02)

    def require_running(self) -> None:
        if not self.running:
            raise self._failure(self.exit_description)

    def finish(self) -> None:
        """Wait for a command that is meant to end. Raises `CannotStart` if it fails."""
        try:
            if self._process.wait():
                raise self._failure(self.exit_description)
        finally:
            self.stop()

    def _ask_to_stop(self) -> None:
        self._process.send_signal(self.command.stop_signal)
        self._process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        stop_together([self])

    def _wait_or_kill(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        if self._watchdog.returncode is None:
            self._watchdog.communicate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_SECONDS)
        self._process.kill()
        self._process.wait()

    def _failure(self, what: str) -> CannotStart:
        with self.command.log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 4000))
            last_lines = log.read().decode(errors="replace").splitlines()[-12:]
        quoted = "".join(f"\n  {line}" for line in last_lines)
        return CannotStart(f"{self.command.name} {what}. Its log is {self.command.log}{quoted}")


def stop_together(children: Sequence[ChildProcess]) -> None:
    """Ask each child to stop, kill those that outlast their `stop_seconds`, and return once all have ended."""
    for child in children:
        child._ask_to_stop()
    asked = time.monotonic()
    for child in children:
        child._wait_or_kill(asked + child.command.stop_seconds)
