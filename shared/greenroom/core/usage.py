"""What model calls spent."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """`cost` is in US dollars, and None if any call's price is unknown. `estimated` marks tokens that were guessed."""

    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.tokens + other.tokens,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.estimated or other.estimated,
        )


NOTHING_SPENT = Usage()
