"""A private Postgres, on a unix socket."""

import fcntl
import os
import pwd
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import Account, Child, Command
from greenroom.dev.programs import find_postgres, server_environment

# Under plain `C`, lower() and ILIKE leave accented letters alone.
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
USER = "greenroom"
PORT = 5432  # only names the socket file
LINGER_SECONDS = 15


class Postgres:
    """The server whose data is in the folder `data`, which is made here if it is new."""

    def __init__(self, data: Path, sockets: Path, logs: Path, settings: Mapping[str, str]) -> None:
        self._data = data
        self._sockets = sockets / "postgres"
        self._log = logs / "postgres.log"
        self._settings = settings
        self._account = _account()
        made_by = _major_version_of(data)
        self._programs = find_postgres(made_by, self._account, logs)
        self._make_folder(self._sockets)
        if made_by is None:
            self._create()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}@/{database}?host={self._sockets}&port={PORT}"

    def start(self) -> Child:
        with _opened(self._data) as data, _opened(self._sockets) as sockets:
            self._wait_for_earlier_server(data)
            # Postgres would trust a leftover one whenever some other process has come to have that pid.
            for stale in (self._data / "postmaster.pid", self._sockets / f".s.PGSQL.{PORT}.lock"):
                stale.unlink(missing_ok=True)
            settings = {
                "listen_addresses": "",
                "port": str(PORT),
                "unix_socket_directories": self._reach(self._sockets, sockets),
                **self._settings,
            }
            options = [f"--{name}={value}" for name, value in settings.items()]
            return self._run("postgres", ["-D", self._reach(self._data, data), *options], data, sockets)

    def ready(self) -> bool:
        """Reads the status line that `pg_ctl` reads."""
        try:
            return (self._data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]
        except FileNotFoundError:
            return False

    def _create(self) -> None:
        # Made aside, so that an interrupted first start leaves nothing that looks like data.
        unfinished = self._data.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        self._make_folder(unfinished)
        options = [f"--username={USER}", "--auth=trust", "--encoding=UTF8", f"--locale={LOCALE}"]
        if self._settings.get("fsync") == "off":
            options.append("--no-sync")
        with _opened(unfinished) as folder:
            self._run("initdb", ["-D", self._reach(unfinished, folder), *options], folder).finish()
        unfinished.rename(self._data)

    def _wait_for_earlier_server(self, data: int) -> None:
        """Every process of a server inherits this lock, so it is free only once the last of them has gone."""
        deadline = time.monotonic() + LINGER_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(data, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.02)
        raise CannotStart(f"An earlier Postgres is still using {self._data}. Stop its processes, then try again.")

    def _make_folder(self, folder: Path) -> None:
        folder.mkdir(mode=0o700)
        if self._account:
            os.chown(folder, self._account.uid, self._account.gid)

    def _reach(self, folder: Path, descriptor: int) -> str:
        """A path to `folder` for the server. An inherited descriptor gets past parents that only root may enter."""
        return f"/proc/self/fd/{descriptor}" if self._account and sys.platform == "linux" else str(folder)

    def _run(self, program: str, options: list[str], *descriptors: int) -> Child:
        return Child(
            Command(
                program,
                [self._programs / program, *options],
                self._log,
                server_environment(),
                folder=Path("/"),
                account=self._account,
                descriptors=descriptors,
                # Its fast and its immediate shutdown. Unlike SIGKILL, both give back its shared memory.
                stop_signal=signal.SIGINT,
                kill_signal=signal.SIGQUIT,
            )
        )


def _major_version_of(data: Path) -> int | None:
    """Postgres records which major version made the data, and no other can read it. None if there is no data yet."""
    if not data.exists():
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise CannotStart(f"{data} is not Postgres data. Move it away, or use another --data-dir.") from None


def _account() -> Account | None:
    """Whom to run as in place of root, which Postgres refuses."""
    if os.geteuid() != 0:
        return None
    try:
        entry = pwd.getpwnam("nobody")
    except KeyError:
        raise CannotStart("Postgres will not run as root, and there is no user `nobody`. Use another user.") from None
    return Account(entry.pw_uid, entry.pw_gid)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
