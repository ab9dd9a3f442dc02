"""Finds the Postgres and Redis programs on this machine, or else installs them."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import ChildProcess, Command, OsAccount

INSTALLED_MARKER = ".installed"
OLDEST_POSTGRES = 14
OLDEST_REDIS = 6
# What is installed when nothing is found. Fixed, so that every new data folder suits the one cached copy.
DEFAULT_POSTGRES = 18

# Where Debian, Red Hat, Alpine, Homebrew and Postgres.app keep the server, which is usually off the PATH.
POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def server_environment() -> dict[str, str]:
    """Return this process's variables, without those that would reconfigure a server or reveal Greenroom's keys."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "GREENROOM_"))}
    return kept | {"LC_ALL": "C"}


def find_postgres(major: int | None, account: OsAccount | None, logs: Path) -> Path:
    """Return the folder of a `postgres` and `initdb` that `account` can run, of version `major` if one is given."""
    usual = (each for pattern in POSTGRES_FOLDERS for each in sorted(Path("/").glob(f"{pattern}/postgres"))[::-1])
    for program in (*_find_on_path("postgres"), *usual):
        folder = program.resolve().parent
        found = _major_version(folder / "postgres", account)
        if found and (found == major if major else found >= OLDEST_POSTGRES) and (folder / "initdb").exists():
            return folder
    wanted = major or DEFAULT_POSTGRES
    advice = (
        f"This data folder was made by Postgres {major}, and needs that version. Install it with "
        f"`sudo apt install postgresql-{major}` or `brew install postgresql@{major}`, or use another --data-dir."
        if major
        else f"Install Postgres with `sudo apt install postgresql` or `brew install postgresql@{wanted}`, "
        "or set GREENROOM_DATABASE_URL."
    )
    return _ensure_installed(f"postgresql={wanted}", logs, advice)


def find_redis(logs: Path) -> Path:
    """Return the path of a `redis-server` or `valkey-server`."""
    for program in (*_find_on_path("valkey-server"), *_find_on_path("redis-server")):
        if (_major_version(program, None) or 0) >= OLDEST_REDIS:
            return program
    advice = "Install Redis with `sudo apt install redis-server` or `brew install valkey`, or set GREENROOM_REDIS_URL."
    return _ensure_installed("valkey-server", logs, advice) / "valkey-server"


def cache_folder() -> Path:
    # Root's Postgres runs as another user, who cannot enter root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/greenroom")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "greenroom"


def _find_on_path(name: str) -> Iterator[Path]:
    return (Path(folder, name).absolute() for folder in os.get_exec_path() if os.access(Path(folder, name), os.X_OK))


def _major_version(program: Path, account: OsAccount | None) -> int | None:
    """Return the program's major version, or None if `account` cannot run it."""
    try:
        printed = subprocess.run(
            [program, "--version"],
            capture_output=True,
            check=True,
            cwd="/",
            env=server_environment(),
            user=account.uid if account else None,
            group=account.gid if account else None,
            extra_groups=[] if account else None,
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    return int(number[0]) if (number := re.search(rb"\d+", printed)) else None


def _ensure_installed(spec: str, logs: Path, advice: str) -> Path:
    """Install a conda-forge package into the cache unless it is there already, and return its `bin` folder."""
    prefix = cache_folder() / spec.replace("=", "-")
    if not os.access(prefix / INSTALLED_MARKER, os.F_OK):
        print(f"Installing {spec} from conda-forge into {prefix}. This happens once.", file=sys.stderr, flush=True)
        arguments = [sys.executable, "-P", "-m", "greenroom.dev.conda", spec, str(prefix)]
        try:
            ChildProcess(Command(f"The install of {spec}", arguments, logs / "install.log", os.environ)).finish()
        except CannotStart as error:
            raise CannotStart(f"{error}\n{advice}") from error
    return prefix / "bin"
