"""The folder that holds the servers' unix sockets."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenroom.dev.processes import on_exit


@contextmanager
def socket_folder() -> Iterator[Path]:
    """A folder that only this user can enter, which is all that guards the servers. It goes when this process does.

    A socket's path holds about 100 bytes, which neither the data folder nor TMPDIR is sure to leave room for.
    """
    folder = tempfile.mkdtemp(prefix="greenroom-", dir="/tmp")
    remover = on_exit('/bin/rm -rf "$1"', folder)
    try:
        yield Path(folder)
    finally:
        remover.communicate()
