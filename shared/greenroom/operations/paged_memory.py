"""What is costly to work out, never changes, and is read a page at a time. Keeping it makes each later page cheap."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from cachetools import LRUCache

from greenroom.core.limits import MIB

T = TypeVar("T")


class PagedMemory:
    def __init__(self) -> None:
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(192 * MIB, getsizeof=lambda kept: kept[1] + 4096)

    async def get(self, key: Hashable, make: Callable[[], Awaitable[tuple[T, int]]]) -> T:
        """`make` gives the value, and about how many bytes of memory it takes."""
        kept: tuple[T, int] | None = self._kept.get(key)
        if kept is None:
            kept = await make()
            with suppress(ValueError):  # Too large to keep.
                self._kept[key] = kept
        return kept[0]
