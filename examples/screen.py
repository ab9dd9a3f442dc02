"""Prints the demo's output. Whatever a model or a server wrote is printed as text, never as markup or escapes."""

from difflib import unified_diff

from rich.console import Console
from rich.text import Text

from greenroom.core.jsons import JsonObject
from greenroom.core.printable import printable

_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red")}


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._steps = 0

    def heading(self, text: str) -> None:
        self._console.print()
        self._console.print(Text(printable(text), "bold"))

    def step(self, title: str) -> None:
        self._steps += 1
        self.heading(f"{self._steps}. {title}")

    def line(self, text: str, style: str = "", *, label: str = "", indent: int = 3) -> None:
        """Print text after an optional label. Long text wraps, and stays indented past the label."""
        margin = " " * indent + label
        for part in Text(printable(text)).wrap(self._console, max(20, self._console.width - len(margin))):
            self._console.print(Text(margin + part.plain.rstrip(), style), soft_wrap=True)
            margin = " " * len(margin)

    def command(self, text: str) -> None:
        """Print a shell command without wrapping it, so that it can be pasted."""
        self._console.print(Text(f"     {text}", "cyan"), soft_wrap=True)

    def call(self, method: str, path: str, status: int) -> None:
        answer = (str(status), "green" if status < 400 else "red")
        self._console.print(Text.assemble("   ", (f"{method} {path}", "cyan"), (" → ", "dim"), answer))

    def test(self, result: JsonObject) -> None:
        mark, style = _MARKS.get(result["status"], ("?", "yellow"))
        self.line(f"{result['name']} ({result['passed']}/{result['planned']})", style, label=f"{mark} ")
        if result["reason"]:
            self.line(result["reason"], indent=5)

    def diff(self, before: str, after: str) -> None:
        # The first three lines name the files and the place.
        for line in list(unified_diff(before.splitlines(), after.splitlines(), n=1))[3:]:
            self.line(line[1:], {"+": "green", "-": "red"}.get(line[0], "dim"), label=f"{line[0]} ")
