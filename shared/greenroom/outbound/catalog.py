"""What litellm's price file says of a model, read without importing litellm."""

import mmap
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

from greenroom.core import jsons
from greenroom.core.jsons import JsonObject
from greenroom.document.agent.providers import PROVIDERS

_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars a token, for prompts of more than `above` tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True, slots=True)
class Listing:
    rates: tuple[Rates, ...] = ()
    """For the longest prompts first. Empty where the price is unknown."""
    responses_only: bool = False
    default_effort: str | None = None

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int, cache_write: int) -> float | None:
        """The cached tokens are part of `input_tokens`."""
        for rates in self.rates:
            if input_tokens > rates.above:
                return (
                    max(0, input_tokens - cache_read - cache_write) * rates.input
                    + cache_read * rates.cache_read
                    + cache_write * rates.cache_write
                    + output_tokens * rates.output
                )
        return None


@lru_cache(maxsize=1)
def price_file() -> Path:
    return Path(str(distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")))


@lru_cache(maxsize=1024)
def look_up(provider: str, model: str) -> Listing:
    """The listing of a provider's model, or an empty one. `provider` is "" for any server. It reads the disk."""
    owners = {"": PROVIDERS.keys(), "cohere": {"cohere_chat"}}.get(provider, {provider})
    for name in (f"{provider}/{model}", model):
        entry = _entry(name)
        if entry.get("litellm_provider") in owners:
            return Listing(_rates(entry), entry.get("mode") == "responses", entry.get("default_reasoning_effort"))
    return Listing()


def _entry(name: str) -> JsonObject:
    # Parsing all 5 MB would hold the interpreter for 50 ms. The file is indented, so one entry can be cut out of it.
    opening = b"\n    " + jsons.dumps(name) + b": "
    with price_file().open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        start = text.find(opening, 0)
        if start < 0:
            return {}
        entry: JsonObject = jsons.loads(text[start + len(opening) : text.find(b"\n    }", start)] + b"}")
        return entry


def _rates(entry: JsonObject) -> tuple[Rates, ...]:
    # The file has 0 for models whose price it does not know, as well as for free ones.
    if not entry.get("input_cost_per_token") or "output_cost_per_token" not in entry:
        return ()

    def tier(above: int, suffix: str) -> Rates:
        def rate(name: str, otherwise: float = 0) -> float:
            return float(entry.get(name + suffix) or entry.get(name) or otherwise)

        plain = rate("input_cost_per_token")
        cached = rate("cache_read_input_token_cost", plain), rate("cache_creation_input_token_cost", plain)
        return Rates(above, plain, rate("output_cost_per_token"), *cached)

    long = [(int(found[2]) * 1000, found[1]) for found in map(_LONG_PROMPT.fullmatch, entry) if found]
    return tuple(tier(*each) for each in sorted([(-1, ""), *long], reverse=True))
