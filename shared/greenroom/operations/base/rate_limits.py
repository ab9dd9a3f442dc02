"""This module limits each key's rate of requests. A process counts for itself, so it costs no round trip."""

import math

from cachetools import LRUCache

from greenroom.core.errors import RateLimited

_MAX_KEYS = 100_000


class RequestRates:
    """A token bucket for each key. A key may spend a minute's requests at once, and gets them back evenly."""

    def __init__(self) -> None:
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(_MAX_KEYS)

    def spend(self, key: str, per_minute: int, now: float) -> None:
        """Count one request, or raise RateLimited. A refused request is not counted."""
        left, updated_at = self._buckets.get(key, (per_minute, now))
        left = min(per_minute, left + (now - updated_at) * per_minute / 60)
        if left < 1:
            seconds = math.ceil((1 - left) * 60 / per_minute)
            detail = f"A key can make at most {per_minute:,} requests a minute. Try again in {seconds} s."
            raise RateLimited("rate_limited", detail, retry_after=seconds)
        self._buckets[key] = left - 1, now
