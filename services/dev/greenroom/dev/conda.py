"""Installs a conda-forge package, when run as `python -m greenroom.dev.conda SPEC PREFIX`.

It is a process of its own so that the solver's memory and threads do not stay with `greenroom dev`.
"""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import rattler

from greenroom.dev.programs import INSTALLED_MARKER


async def _download(spec: str, prefix: Path, scratch: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
        channel_relations="disabled",
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


def install(spec: str, prefix: Path) -> None:
    """Install the package under `prefix` unless it is there already, and then mark the install as complete."""
    os.umask(0o022)  # root installs a Postgres that another user runs
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / INSTALLED_MARKER).exists():
            return
        # A package has its prefix written into its files, so it cannot be built elsewhere and then moved into place.
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(_download(spec, prefix, prefix / "downloads"))
        shutil.rmtree(prefix / "downloads")
        (prefix / INSTALLED_MARKER).touch()


if __name__ == "__main__":
    try:
        install(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # rattler's errors share no base
        sys.exit(str(error))
