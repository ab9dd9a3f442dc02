"""Lists come a page at a time. A cursor names the last item given, so new items never shift a page."""

import re
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from greenroom.core.errors import BadInput, Fault
from greenroom.core.limits import MIB

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class Paging:
    limit: int = 100
    cursor: str | None = None

    def _position(self, start: int) -> int:
        if not self.cursor:
            return start
        if not re.fullmatch(r"c[0-9a-f]{1,15}", self.cursor):
            raise BadInput(
                "invalid_request", [Fault("/cursor", "Pass the `next_cursor` of the page before, unchanged.")]
            )
        return int(self.cursor[1:], 16)

    @property
    def after(self) -> int:
        """For a list in rising order."""
        return self._position(-1)

    @property
    def before(self) -> int:
        """For a list with the newest first."""
        return self._position(2**62)

    @property
    def fetch(self) -> int:
        """One more than is shown, to learn whether another page follows."""
        return self.limit + 1

    def page(self, positioned: Sequence[tuple[int, T]]) -> Page[T]:
        shown = positioned[: self.limit]
        return Page([item for _, item in shown], f"c{shown[-1][0]:x}" if len(positioned) > self.limit else None)

    def page_of_all(self, items: Sequence[T]) -> Page[T]:
        """For a list that is at hand whole."""
        start = self.after + 1
        return self.page(list(enumerate(items[start : start + self.fetch], start)))


class PageCache:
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
