"""`test --target`: serves a function of the user's, and finds or starts a stack that can reach it."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from threading import Thread

from greenroom.cli.client import Client, connect, local_stack
from greenroom.cli.exits import BAD_INPUT, INTERRUPTED, NO_VERDICT, Stop
from greenroom.cli.judge_keys import provide_keys
from greenroom.cli.revisions import WorkTree, work_tree_here
from greenroom.cli.sources import Source
from greenroom.cli.terminal import note
from greenroom.core.jsons import Json, JsonObject
from greenroom.dev.errors import CannotStart
from greenroom.dev.launch import running_stack
from greenroom.dev.processes import on_exit
from greenroom.dev.sockets import HOST

MOST_NAMED_FILES = 5


@dataclass(frozen=True)
class Target:
    client: Client
    source: Source
    """The file, with the served function as its `remote`."""
    revision: str
    tree: WorkTree
    stamps: dict[Path, tuple[int, ...]]
    process: subprocess.Popen[bytes]

    @property
    def caveat(self) -> str:
        return (
            f"This result is for revision {self.revision}, served on this machine. It neither opens nor shuts a gate: "
            "for that, deploy the code and test the file's own `remote`."
        )

    def require_unchanged(self) -> None:
        """Stops unless every answer so far came from this revision."""
        # Once it has gone, any program can take its port.
        if self.process.poll() is not None:
            raise Stop(NO_VERDICT, f"No verdict: the agent's process ended mid-run, with {self.process.returncode}.")
        moved = sorted({file for file, _ in self.stamps.items() ^ self.tree.stamps().items()})
        if moved:
            names = ", ".join(str(file.relative_to(self.tree.root)) for file in moved[:MOST_NAMED_FILES])
            raise Stop(
                NO_VERDICT,
                f"No verdict: files changed during the run: {names}{', and more' * (len(moved) > MOST_NAMED_FILES)}.",
                "Run it again. If they are not code, such as a log, add them to .gitignore.",
            )


def _lasting_stack() -> Client | None:
    """Only `greenroom dev` is known to share this loopback. Another local port may be a container or a tunnel."""
    stack = local_stack()
    if not os.environ.get("GREENROOM_URL", "").strip():
        return connect() if stack else None
    url = os.environ["GREENROOM_URL"].strip().rstrip("/").replace("//localhost:", f"//{HOST}:")
    if stack is None or url != stack.url:
        raise Stop(
            BAD_INPUT,
            "--target serves the agent on this machine's loopback, which only the local `greenroom dev` can reach, "
            "and GREENROOM_URL names another server.",
            "Unset GREENROOM_URL, or deploy the agent and name it in `remote`. "
            "For a `greenroom dev --data-dir D`, set GREENROOM_DATA_DIR=D.",
        )
    return connect()


def _vouch(line: socket.socket, is_unchanged: Callable[[], bool]) -> None:
    """The agent's process sends a byte before each answer. One look at the files serves all that are waiting."""
    with line, suppress(OSError, Stop):
        try:
            while asked := line.recv(4096):
                line.sendall((b"y" if is_unchanged() else b"n") * len(asked))
        finally:
            line.shutdown(socket.SHUT_RDWR)


@contextmanager
def _served(
    name: str, revision: str, token: str, is_unchanged: Callable[[], bool]
) -> Iterator[tuple[subprocess.Popen[bytes], str, str | None]]:
    """Yields the process, its address, and the file of the target's module."""
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(socket.create_server((HOST, 0)))
        line, far_end = map(cleanup.enter_context, socket.socketpair())
        line.sendall(f"{token}\n".encode())
        passed = (listener.fileno(), far_end.fileno())
        tether = on_exit("kill -s KILL 0")
        cleanup.callback(tether.communicate)
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "greenroom.cli.target_server", name, revision, *map(str, passed)],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            pass_fds=passed,
            process_group=tether.pid,
        )
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        url = f"http://{HOST}:{listener.getsockname()[1]}/v1/chat/completions"
        far_end.close()
        listener.close()
        with line.makefile("rb") as answers:
            answer = json.loads(answers.readline() or '{"error": "Python ended while importing it."}')
        if "error" in answer:
            raise Stop(BAD_INPUT, *f"--target: {answer['error']}".splitlines())
        Thread(target=_vouch, args=(line.dup(), is_unchanged), daemon=True).start()
        yield process, url, answer["file"]


def _remote(written: Json, url: str, revision: str, token: str) -> JsonObject:
    """The file's addresses and headers are the deployed agent's, so only its limit is kept."""
    limit = written.get("max_concurrency") if isinstance(written, dict) else None
    headers = {"Authorization": f"Bearer {token}"}
    return {"test_url": url, "revision": revision, "headers": headers, "max_concurrency": limit}


def _throwaway_stack(cleanup: ExitStack) -> Client:
    note("No `greenroom dev` is running, so a stack is started for this run alone.")
    try:
        stack = cleanup.enter_context(running_stack())
    except CannotStart as error:
        raise Stop(NO_VERDICT, *error.detail.splitlines()) from None
    return Client(stack.url, stack.api_key, is_dev=True)


@contextmanager
def targeted(name: str, source: Source, reports: Collection[Path]) -> Iterator[Target]:
    """Whatever it starts ends with the block, or with this process."""
    module, _, function = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{function}".split(".")) or module.endswith(".py"):
        raise Stop(BAD_INPUT, "--target takes module:function, such as support.agent:reply for support/agent.py.")
    if source.document is None:
        raise Stop(BAD_INPUT, "--target goes with an agent file, and not with a saved agent.")
    client, tree, token = _lasting_stack(), work_tree_here(reports), token_hex(32)
    # Taken first, so that no write can fall between the revision and the import unseen.
    stamps, revision = tree.stamps(), tree.revision()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as cleanup:
            process, url, file = cleanup.enter_context(_served(name, revision, token, lambda: tree.stamps() == stamps))
            if file is None or Path(file).resolve() not in stamps:
                raise Stop(
                    BAD_INPUT,
                    f"--target: `{module}` is {file or 'in no file'}, which git ignores or is outside {tree.root}, "
                    "so the revision would not cover it.",
                )
            client = client or _throwaway_stack(cleanup)
            provide_keys(client, source.document)
            remote = _remote(source.document.get("remote"), url, revision, token)
            filled = replace(source, document=source.document | {"remote": remote})
            yield Target(client, filled, revision, tree, stamps, process)
    except KeyboardInterrupt:
        raise Stop(INTERRUPTED, "Interrupted.") from None
