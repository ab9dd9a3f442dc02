"""Between them, `make test` and `make cli` run every test file once, with no list to keep."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def collected(*arguments):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-qq", *arguments]
    listing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return {ROOT / line.partition(":")[0] for line in listing.splitlines() if line.startswith("tests/")}


def test_this_folder_is_run_whole_when_it_is_named_and_otherwise_not_at_all():
    here, by_default = set(Path(__file__).parent.glob("test_*.py")), collected()
    assert collected("tests/cli") == here
    assert by_default and not by_default & here
