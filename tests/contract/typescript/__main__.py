"""Generates a TypeScript client from openapi/openapi.json, compiles it strictly, and drives a real stack with it."""

import asyncio
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from greenroom.dev.launch import running_stack
from tests.support.providers import ProviderServer

HERE = Path(__file__).parent
CONTRACT = HERE.parents[2] / "openapi" / "openapi.json"


async def main(folder):
    async def run(*command):
        await asyncio.to_thread(subprocess.run, command, cwd=folder, check=True, timeout=300)

    for name in ("package.json", "drive.ts"):
        shutil.copy(HERE / name, folder)
    await run("npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund")
    await run("node_modules/.bin/openapi-typescript", CONTRACT, "--output", "greenroom.ts")
    await run("node_modules/.bin/tsc", "--strict", "--target", "es2022", "--module", "nodenext", "drive.ts")
    with running_stack() as stack:
        async with ProviderServer() as provider:
            await run("node", "drive.js", stack.url, stack.api_key, f"{provider.url}/v1")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
