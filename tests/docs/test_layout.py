"""The source is laid out as docs/design.md says."""

from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_folder_has_over_25_modules():
    modules = [path for top in ("shared", "services", "tests") for path in (ROOT / top).rglob("*.py")]
    sizes = Counter(path.parent for path in modules if path.name != "__init__.py" and "node_modules" not in path.parts)
    assert sizes
    assert [folder for folder, size in sizes.items() if size > 25] == []
