"""API and worker processes that a test starts, signals and reads the logs of, one by one."""

import asyncio
import json
import os
from contextlib import ExitStack

import aiohttp
from cryptography.fernet import Fernet

from greenroom.dev.processes import Child, Command, greenroom_command
from greenroom.dev.sockets import HOST, reserved_port
from tests.support.client import eventually

OPERATOR_KEY = "an-operator-key-for-tests-only"


def settings_for(database_url, redis_url, **more):
    settings = {
        "database_url": database_url,
        "redis_url": redis_url,
        "encryption_key": Fernet.generate_key().decode(),
        "operator_key": OPERATOR_KEY,
        "egress_allow": "127.0.0.0/8",
        **more,
    }
    return {f"GREENROOM_{name.upper()}": str(value) for name, value in settings.items()}


class Process:
    """`role` is `api` or `worker`. It starts at once, keeps its port over restarts, and ends with `cleanup`."""

    operator_key = OPERATOR_KEY

    def __init__(self, role, log, variables, cleanup: ExitStack):
        port = cleanup.enter_context(reserved_port(0))
        self.url, self._log = f"http://{HOST}:{port}", log
        self._probe = "/readyz" if role == "api" else "/healthz"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GREENROOM_", "OTEL_"))}
        own = {"GREENROOM_PORT" if role == "api" else "GREENROOM_WORKER_PORT": str(port)}
        self._command = Command(role, greenroom_command(role), log, inherited | variables | own, stop_seconds=0)
        self.start()
        cleanup.callback(lambda: self.child.stop())

    def start(self):
        self.child = Child(self._command)

    def signal(self, number):
        os.kill(self.child.pid, number)

    async def get(self, path):
        """The status and the text. The status is None while nothing listens."""
        try:
            async with aiohttp.request("GET", self.url + path) as answer:
                return answer.status, await answer.text()
        except aiohttp.ClientConnectionError:
            return None, ""

    async def ready(self, probe=None):
        async def answers():
            self.child.require_running()
            return (await self.get(probe or self._probe))[0] == 200 or await asyncio.sleep(0.1)

        await eventually(answers, 120)

    async def gone(self):
        async def has_ended():
            return not self.child.running

        await eventually(has_ended, 120)
        self.child.stop()

    def logged(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]
