"""A private Redis or Valkey, on a unix socket. It saves nothing, since Postgres holds every fact."""

import socket
from pathlib import Path

from greenroom.dev.processes import Child, Command
from greenroom.dev.programs import find_redis, server_environment


class Redis:
    def __init__(self, sockets: Path, logs: Path) -> None:
        self._socket = sockets / "redis.sock"
        self.url = f"unix://{self._socket}"
        options = ["--port", "0", "--unixsocket", str(self._socket), "--save", "", "--appendonly", "no"]
        self._command = Command(
            "redis", [find_redis(logs), *options], logs / "redis.log", server_environment(), folder=sockets
        )

    def start(self) -> Child:
        return Child(self._command)

    def ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection:
            return connection.connect_ex(str(self._socket)) == 0
