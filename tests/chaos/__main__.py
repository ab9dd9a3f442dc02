"""`make chaos`: every fault, with the default leases. It exits 1 if anything came out wrong."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos import faults
from tests.chaos.ordeal import Form, ordeal

FULL = Form(faults.ALL, slots=32, tests=60, model_seconds=0.5, verdicts_first=40, heals=True)
RUNNING_AGAIN_SECONDS = 15


async def main(folder):
    print("| Fault | Runs | Trials | Played again | Running again after | All ended after | Wrong |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    wrong = []
    async for each in ordeal(folder, FULL):
        name, again = each.fault.__name__.replace("_", " ").capitalize(), each.running_again_seconds
        found = each.wrong
        if each.fault in faults.TAKE_LEASES and again and again > RUNNING_AGAIN_SECONDS:
            found = [*found, f"Its trials took over {RUNNING_AGAIN_SECONDS} s to be running again."]
        cells = name, each.runs, each.trials, each.replayed, f"{again:.1f} s" if again else "-", f"{each.seconds:.1f} s"
        print("|", " | ".join(map(str, (*cells, len(found)))), "|", flush=True)
        wrong += [f"{name}: {what}" for what in found]
    return wrong


if __name__ == "__main__":
    folder = Path(tempfile.mkdtemp(prefix="greenroom-chaos-"))
    print(f"Logs are in {folder}, and are kept if anything goes wrong.\n", file=sys.stderr)
    if wrong := asyncio.run(main(folder)):
        sys.exit("\n".join(wrong))
    shutil.rmtree(folder)
