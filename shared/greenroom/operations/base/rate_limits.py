"""Each key's request rate. A process counts for itself, so a request costs no round trip."""

import math

from cachetools import LRUCache

from greenroom.core.errors import RateLimited

_MOST_KEYS = 100_000


class RequestRates:
    """A key may spend a minute's requests at once, and gets them back evenly."""

    def __init__(self) -> None:
        self._left: LRUCache[str, tuple[float, float]] = LRUCache(_MOST_KEYS)

    def spend(self, key: str, per_minute: int, now: float) -> None:
        """Raises RateLimited. A refused request costs nothing."""
        left, then = self._left.get(key, (per_minute, now))
        left = min(per_minute, left + (now - then) * per_minute / 60)
        if left < 1:
            seconds = math.ceil((1 - left) * 60 / per_minute)
            detail = f"A key can make at most {per_minute:,} requests a minute. Try again in {seconds} s."
            raise RateLimited("rate_limited", detail, retry_after=seconds)
        self._left[key] = left - 1, now
