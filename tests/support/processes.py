"""Starts single API and worker processes for a test, and watches real processes."""

import asyncio
import json
import os
import time
from contextlib import ExitStack, suppress

import aiohttp
import psutil
from cryptography.fernet import Fernet

from greenroom.dev.processes import ChildProcess, Command, greenroom_command
from greenroom.dev.sockets import HOST, reserved_port
from tests.support.client import eventually

OPERATOR_KEY = "an-operator-key-for-tests-only"


def settings_for(database_url, redis_url, **more):
    """Return the `GREENROOM_*` variables for an API or worker process."""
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
    """An `api` or `worker` process. It starts at once, keeps its port over restarts, and ends with `cleanup`."""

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
        self.child = ChildProcess(self._command)

    def signal(self, number):
        os.kill(self.child.pid, number)

    async def get(self, path):
        """Return the status and the text of a GET. The status is None while nothing listens."""
        try:
            async with aiohttp.request("GET", self.url + path) as answer:
                return answer.status, await answer.text()
        except aiohttp.ClientConnectionError:
            return None, ""

    async def ready(self, probe=None):
        """Wait until the process answers its health probe."""

        async def answers():
            self.child.require_running()
            return (await self.get(probe or self._probe))[0] == 200 or await asyncio.sleep(0.1)

        await eventually(answers, 120)

    async def wait_until_ended(self):
        """Wait until the process has ended."""

        async def has_ended():
            return not self.child.running

        await eventually(has_ended, 120)
        self.child.stop()

    def logged(self):
        """Return the entries of the process's JSON log."""
        return [json.loads(line) for line in self._log.read_text().splitlines()]


def wait_until(condition, seconds=60):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def still_running(processes):
    """Return the processes that are running. A zombie counts as dead, since a container may have nothing to reap it."""
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def clean_environment(**variables):
    """Return this process's variables, with no `GREENROOM_*` but those given."""
    return {name: value for name, value in os.environ.items() if not name.startswith("GREENROOM_")} | variables
