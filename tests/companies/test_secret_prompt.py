"""The prompt of `secrets set`."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path


def test_interrupting_it_exits_130(provider):
    ours, theirs = pty.openpty()
    command = [Path(sys.executable).with_name("greenroom"), "secrets", "set", "KEY", "--endpoint", "openai"]
    variables = os.environ | {"GREENROOM_URL": provider.url, "GREENROOM_API_KEY": "k"}
    with subprocess.Popen(
        command,
        stdin=theirs,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown = b""
        while not shown.endswith(b": ") and (more := process.stdout.read1()):
            shown += more
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    os.close(ours)
    os.close(theirs)
    assert provider.received == []
