"""Child processes are started, restarted and stopped cleanly."""

import os
import re
import signal

import psutil
import pytest

from greenroom.dev.errors import CannotStart
from greenroom.dev.processes import ChildProcess, Command
from greenroom.dev.supervisor import Service
from tests.support.processes import still_running, wait_until


def shell(script, tmp_path, **options):
    return ChildProcess(Command("script", ["/bin/sh", "-c", script], tmp_path / "log", os.environ, **options))


def test_a_failed_start_quotes_only_that_starts_log(tmp_path):
    shell("echo earlier", tmp_path).finish()
    with pytest.raises(CannotStart, match=r"script exited with status 3\. Its log is .*log\n  no room$"):
        shell("echo no room >&2; exit 3", tmp_path).finish()


def test_a_child_that_ignores_the_stop_signal_is_killed_with_its_own_children(tmp_path):
    child = shell("trap '' TERM; sleep 600 & wait", tmp_path, stop_seconds=0.05)
    grandchildren = wait_until(psutil.Process(child.pid).children)
    child.stop()
    assert child.exit_description == f"was ended by signal {signal.SIGKILL:d}"
    wait_until(lambda: not still_running(grandchildren))


def test_a_child_that_keeps_dying_is_restarted_after_longer_and_longer_pauses(tmp_path, capsys):
    started = []

    def start():
        started.append(shell("exit 1", tmp_path))
        return started[-1]

    def started_four_times():
        service.poll()
        return len(started) == 4

    service = Service(start)
    wait_until(started_four_times)
    service.child.stop()
    assert re.findall(r"Starting it again(.*)\.", capsys.readouterr().err) == ["", " in 0.25 s", " in 0.5 s"]
