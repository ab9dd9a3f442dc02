"""The setup that every benchmark shares: the fake model, and a stack whose processes' CPU time can be read."""

import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from greenroom.dev.dev_json import DevJson


@dataclass(frozen=True)
class FakeModel:
    url: str

    @property
    def base_url(self):
        return f"{self.url}/v1"

    def take_stats(self):
        """The counters since they were last taken."""
        stats = httpx.get(f"{self.url}/stats", trust_env=False, verify=False).json()
        httpx.post(f"{self.url}/reset", trust_env=False, verify=False)
        return stats


@contextmanager
def fake_model(latency_ms=0):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--port", str(port), "--latency-ms", str(latency_ms)]
    with subprocess.Popen([sys.executable, "-m", "benchmarks.fake_model", *options]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield FakeModel(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


def _cpu_seconds(pid):
    """From the process's own CPU clock, which Linux keeps to the nanosecond and /proc rounds to 10 ms."""
    with suppress(OSError):
        return time.clock_gettime((~pid << 3) | 2)
    return 0.0


def cpu_by_part(stack: DevJson):
    """CPU seconds so far of the API, the workers, Postgres with all its backends, and Redis."""
    postgres = psutil.Process(stack.pids.postgres)
    ended = postgres.cpu_times()
    backends = sum(_cpu_seconds(each.pid) for each in (postgres, *postgres.children()))
    return {
        "api": _cpu_seconds(stack.pids.api),
        "workers": sum(map(_cpu_seconds, stack.pids.workers)),
        "postgres": backends + ended.children_user + ended.children_system,
        "redis": _cpu_seconds(stack.pids.redis),
    }


def megabytes(pid, field="VmRSS"):
    """Resident memory now, or with `VmHWM` the most that it has ever been."""
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def client_of(stack: DevJson):
    headers = {"Authorization": f"Bearer {stack.api_key}"}
    return httpx.Client(base_url=stack.url, headers=headers, timeout=600, trust_env=False)
