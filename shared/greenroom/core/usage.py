"""The tokens and money that model calls spent, and how they add up."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens and money that model calls spent.

    `cost` is in US dollars, and None if any call's price is unknown. `estimated` marks tokens that were guessed.
    """

    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return total((self, other))


def total(usages: Iterable[Usage]) -> Usage:
    tokens = input_tokens = output_tokens = 0
    cost: float | None = 0.0
    estimated = False
    for each in usages:
        tokens += each.tokens
        input_tokens += each.input_tokens
        output_tokens += each.output_tokens
        cost = None if cost is None or each.cost is None else cost + each.cost
        estimated = estimated or each.estimated
    return Usage(tokens, input_tokens, output_tokens, cost, estimated)


NOTHING_SPENT = Usage()
