"""Runs the real `greenroom` executable in a folder of its own, with none of this machine's keys."""

import asyncio
import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass
class CommandResult:
    code: int
    out: str
    err: str


class Shell:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment

    def write(self, document, name="support.agent.json"):
        (self.folder / name).write_text(document if isinstance(document, str) else json.dumps(document, indent=2))

    async def start(self, *arguments, program=BIN / "greenroom", stderr=asyncio.subprocess.PIPE, **variables):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": stderr}
        environment = self.environment | variables
        return await asyncio.create_subprocess_exec(program, *arguments, cwd=self.folder, env=environment, **pipes)

    async def finish(self, process, stdin=""):
        try:
            out, err = await asyncio.wait_for(process.communicate(stdin.encode()), 60)
        finally:
            if process.returncode is None:
                process.kill()
        return CommandResult(process.returncode, out.decode(), (err or b"").decode())

    async def __call__(self, *arguments, code=0, stdin="", **options):
        done = await self.finish(await self.start(*arguments, **options), stdin)
        assert code in (None, done.code), done
        assert "Traceback" not in done.err, done.err
        return done


def make_shell(tmp_path, stack, company):
    """Return a shell whose commands find the stack as they would a local `greenroom dev`, and act as this company."""
    data, folder = tmp_path / "share" / "greenroom", tmp_path / "project"
    data.mkdir(parents=True)
    folder.mkdir()
    (data / "dev.json").write_text(json.dumps(asdict(stack) | {"api_key": company.key}))
    return Shell(folder, {"PATH": f"{BIN}:{os.defpath}", "XDG_DATA_HOME": str(data.parent), "TERM": "xterm"})
