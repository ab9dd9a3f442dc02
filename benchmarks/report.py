"""Formats the figures as Markdown, and writes them into the manual."""

import os
import platform
import re
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.race import CPU_LESS, GREENROOM, WALL_LESS

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
RESULTS = {True: "met", False: "**missed**", None: ""}
BEGIN, END = "<!-- figures: begin -->", "<!-- figures: end -->"


def _table(head, rows):
    lines = [f"| {' | '.join(row)} |".replace("|  |", "| |") for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if rows else ""


def _goals(figures):
    rows = [(f"`{each.work}`", each.goal, each.figure, RESULTS[each.met]) for each in figures]
    return _table(("Work", "Goal", "Figure", "Result"), rows)


def _timing(work, setup, timing, calls):
    if setup == GREENROOM:
        net, parts = timing.cpu, ", ".join(f"{part} {seconds:.3f}" for part, seconds in timing.parts.items())
    else:
        net = timing.parts[CPU_LESS]
        setup, parts = f"`{setup}`", f"Less start-up: wall {timing.parts[WALL_LESS]:.2f}, CPU {net:.2f}"
    return f"`{work}`", setup, f"{timing.wall:.2f}", f"{timing.cpu:.2f}", f"{1000 * net / calls:.2f}", parts


def _timings(track):
    rows = [
        _timing(work, setup, timing, track.workloads[work].expected_stats["calls"])
        for work, timings in track.timings.items()
        for setup, timing in timings.items()
    ]
    return _table(("Work", "Setup", "Wall s", "CPU s", "CPU ms a call, less start-up", "Of which, in seconds"), rows)


def _machine():
    named = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return f"On {cores} cores ({named[1] if named else platform.machine()}), with Python {platform.python_version()}."


def markdown(figures, track):
    return "\n\n".join(filter(None, (_machine(), _goals(figures), _timings(track))))


def write(figures, track):
    before, rest = PAGE.read_text().split(BEGIN)
    _, after = rest.split(END)
    PAGE.write_text(f"{before}{BEGIN}\n\n{markdown(figures, track)}\n\n{END}{after}")
    PAGE.with_suffix(".svg").write_text(chart(track.timings))
