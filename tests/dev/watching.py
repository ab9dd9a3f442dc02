"""Watching real processes from a test."""

import os
import time
from contextlib import suppress

import psutil


def eventually(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def alive(processes):
    """A zombie is dead: in a container there may be nothing to reap it."""
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def environment(**variables):
    """This process's variables, with no `GREENROOM_*` but those given."""
    return {name: value for name, value in os.environ.items() if not name.startswith("GREENROOM_")} | variables
