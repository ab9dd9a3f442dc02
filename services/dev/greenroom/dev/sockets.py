"""Where the stack listens: a folder for the servers' unix sockets, and a loopback port for the API."""

import errno
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import temporary_folder

HOST = "127.0.0.1"


def socket_folder() -> AbstractContextManager[Path]:
    """Only this user can enter it, which is what guards the servers.

    A socket's path holds about 100 bytes, which neither the data folder nor TMPDIR is sure to leave room for.
    """
    return temporary_folder("/tmp")


@contextmanager
def reserved_port(port: int) -> Iterator[int]:
    """Yields `port` if it is free, or for 0 some port that is."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((HOST, port))
        except OSError as error:
            why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
            raise CannotStart(
                f"Port {port} {why}. Choose another with --port, or any free one with --port 0."
            ) from None
        port = holder.getsockname()[1]
        # Linux lets the API listen beside a socket that is only bound, and meanwhile hands the port to no one else.
        if sys.platform != "linux":
            holder.close()
        yield port
