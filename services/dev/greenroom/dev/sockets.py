"""Provides the places where the stack listens: a folder for unix sockets, and a loopback port for the API."""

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
    """Make a temporary folder for the servers' sockets. Only this user can enter it, which protects the servers.

    It is in /tmp because a socket's path holds about 100 bytes, and the data folder or TMPDIR may be too long.
    """
    return temporary_folder("/tmp")


@contextmanager
def reserved_port(port: int) -> Iterator[int]:
    """Reserve `port`, or any free port for 0, and yield its number. Raises `CannotStart` if it is in use."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((HOST, port))
        except OSError as error:
            reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
            raise CannotStart(
                f"Port {port} {reason}. Choose another with --port, or any free one with --port 0."
            ) from None
        port = holder.getsockname()[1]
        # Linux lets the API listen beside a socket that is only bound, and meanwhile hands the port to no one else.
        if sys.platform != "linux":
            holder.close()
        yield port
