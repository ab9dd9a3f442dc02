"""Times Greenroom and pydantic-evals on the same work, taking turns. `make bench` runs it; it needs Linux."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.rig import client_of, cpu_by_part, fake_model
from benchmarks.workloads import WORKLOADS
from greenroom.dev.launch import running_stack

HERE = Path(__file__).parent
PEERS = ("pydantic:raw", "pydantic:sdk")


@dataclass(frozen=True)
class Timing:
    passed: int
    wall: float
    cpu: float
    parts: dict = field(default_factory=dict)


def peer_python():
    folder = Path(sys.prefix) / "peer"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    wanted = ["--compile-bytecode", "--requirements", HERE / "peer" / "requirements.in"]
    subprocess.run([*uv, "pip", "install", "--python", folder, *wanted], check=True)
    return folder / "bin" / "python"


def time_peer(python, name, model, workload):
    """The whole command. Its `parts` are the same less start-up: from its imports' end to its verdict."""
    command = [
        python,
        "-m",
        "benchmarks.peer.drive",
        name.partition(":")[2],
        model.base_url,
        json.dumps(asdict(workload)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        before, start = os.times(), time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env={"PYTHONPATH": str(HERE.parent)}, stdout=subprocess.PIPE, check=True
        )
        wall, after = time.perf_counter() - start, os.times()
    said = json.loads(done.stdout)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Timing(said["passed"], wall, cpu, {f"{key} less start-up": value for key, value in said["work"].items()})


def time_greenroom(stack, model, workload):
    """From posting a document that the stack has never seen until the verdict."""
    body = json.dumps(workload.document({"name": "fake", "base_url": model.base_url}))
    with client_of(stack) as client:
        before, start = cpu_by_part(stack), time.perf_counter()
        answer = client.post("/v1/agents/bench/check?wait=600", content=body)
        wall = time.perf_counter() - start
    parts = {part: seconds - before[part] for part, seconds in cpu_by_part(stack).items()}
    if answer.status_code != (422 if workload.wrong else 200):
        sys.exit(f"check answered {answer.status_code}: {answer.text[:2000]}")
    return Timing(answer.json()["run"]["tests"]["passed"], wall, sum(parts.values()), parts)


def verified(timing, model, workload, name):
    """A run counts only if the model saw exactly the expected calls and exactly the right cases passed."""
    stats = model.take_stats()
    seen = {key: stats[key] for key in workload.expected_stats}
    if seen != workload.expected_stats or timing.passed != workload.cases - workload.wrong:
        sys.exit(f"{name} did not do the work: {timing.passed} of {workload.cases} passed, and the model saw {seen}")
    return timing


def print_table(timings):
    print("| Work | Setup | Wall s | CPU s | Wall / Greenroom | CPU / Greenroom | Of which |\n" + "|---" * 7 + "|")
    for (work, name), runs in timings.items():
        wall, cpu = median(run.wall for run in runs), median(run.cpu for run in runs)
        own = timings[work, "greenroom"]
        ratios = f"{wall / median(run.wall for run in own):.1f} | {cpu / median(run.cpu for run in own):.1f}"
        parts = ", ".join(f"{part} {median(run.parts[part] for run in runs):.3f}" for part in runs[0].parts)
        print(f"| {work} | {name} | {wall:.3f} | {cpu:.3f} | {ratios} | {parts} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", default="W0,W1,W2")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    peers = [name for name in options.peers.split(",") if name]
    python, firsts, timings = peer_python() if peers else None, count(0, 100_000), defaultdict(list)
    with running_stack() as stack, fake_model() as model:

        def timed(name, workload):
            workload = replace(workload, first=next(firsts))
            if name == "greenroom":
                return verified(time_greenroom(stack, model, workload), model, workload, name)
            return verified(time_peer(python, name, model, workload), model, workload, name)

        for name in ("greenroom", *peers):
            timed(name, replace(WORKLOADS["W2"], cases=5, wrong=True))
        for work in options.work.split(","):
            for _ in range(options.repeat):
                for name in ("greenroom", *peers):
                    timings[work, name].append(timed(name, WORKLOADS[work]))
    print_table(timings)


if __name__ == "__main__":
    main()
