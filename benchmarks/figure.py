"""One line of the table of goals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    work: str
    goal: str
    figure: str
    met: bool | None
    """None where there is no goal."""
