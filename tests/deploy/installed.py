"""This is `make installed`, which installs Greenroom from a wheel and from a git URL and takes each to a verdict."""

import asyncio
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.support.client import eventually
from tests.support.manual import ROOT
from tests.support.providers import Call, ProviderServer, Reply

UV = Path(sys.executable).with_name("uv")
# Nothing of the checkout, or of a server that the shell names, may reach the installed copy.
CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GREENROOM_", "PYTHON"))}


def build_wheel(folder):
    """Build the wheel by way of the source distribution, and check that it holds every source file."""
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    tracked = subprocess.check_output(["git", "ls-files", "services", "shared", "migrations"], cwd=ROOT, text=True)
    sources = {path[path.index("greenroom/") :] for path in tracked.splitlines() if "greenroom/" in path}
    with zipfile.ZipFile(wheel) as archive:
        missing = sources - set(archive.namelist())
    assert sources and not missing, f"The wheel lacks {sorted(missing)}"
    print(f"{wheel.name} holds all {len(sources)} source files")
    return wheel


def install(source, folder):
    """Install Greenroom with the dependencies that a user would get today, rather than the locked ones."""
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", folder, source], cwd=folder, check=True)
    return folder / "bin/greenroom"


def answer_starter_tests(request):
    """Answer as the tests that `init` writes expect a model to."""
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return Reply(f"I found this: {last['content']}")
    return Reply(calls=[Call("order_status", {"order_id": "A-1042"})]) if "A-1042" in last["content"] else Reply("Hi!")


async def reach_verdicts(program, home):
    async def start(*arguments, **options):
        environment = CLEAN_ENVIRONMENT | {"XDG_DATA_HOME": str(home)}
        return await asyncio.create_subprocess_exec(program, *arguments, cwd=home, env=environment, **options)

    async def greenroom(*arguments, status=0):
        process = await start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = await asyncio.wait_for(process.communicate(), 120)
        assert process.returncode == status, f"{arguments} exited {process.returncode}:\n{output.decode()}"

    async def ready():
        assert dev.returncode is None, "greenroom dev stopped"
        return (home / "greenroom/dev.json").exists()

    dev = await start("dev", "--port=0", stdout=subprocess.DEVNULL)
    try:
        await eventually(ready, seconds=300)
        async with ProviderServer(answer_starter_tests) as model:
            await greenroom("init", "--model=stand-in", f"--base-url={model.url}/v1")
            await greenroom("test", "support.agent.yaml")
            model.answers = [Reply("I do not know.")]
            await greenroom("test", "support.agent.yaml", status=1)
    finally:
        if dev.returncode is None:
            dev.terminate()
        await dev.wait()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"wheel": build_wheel(Path(scratch)), "git": f"git+{ROOT.as_uri()}"}
        for name, source in sources.items():
            (home := Path(scratch, name)).mkdir()
            asyncio.run(reach_verdicts(install(source, home / "venv"), home))
            print(f"From {name}: dev, init and test gave a pass for a right answer and a failure for a wrong one")


if __name__ == "__main__":
    main()
