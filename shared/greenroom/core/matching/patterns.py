"""Checks and searches users' regular expressions. Text is compared in NFC, and slow searches are stopped."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from time import monotonic
from typing import ParamSpec, TypeVar
from unicodedata import normalize

import regex
from cachetools import LRUCache, cached

from greenroom.core import limits
from greenroom.core.concurrency import in_thread
from greenroom.core.errors import CouldNotRun
from greenroom.core.matching.javascript_patterns import translate_escapes
from greenroom.core.matching.phrases import search_phrases
from greenroom.core.matching.plain_patterns import is_literal, is_plain, longest_text_for_re

MAX_SIZE = 20_000
INLINE_SECONDS = 0.001
INLINE_WORK_SECONDS = 0.01
THREAD_SECONDS = 1.0
RUNAWAY_SECONDS = 0.01
_CACHED_BYTES = 64 * limits.MIB
_MOST_ITEMS_COMPILED_LATE = 300
"""The most items in a plain pattern that is compiled only at its first search, which is on the event loop."""

_TOKEN = re.compile(
    r"(?P<gap>\s|\(\?#[^)]*\))|\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?>\\.|[^\]\\])*+\]"
    r"|\{(?=,?\d)(?P<least>\d{0,9})(?P<open>,\d{0,9})?\}|.",
    re.DOTALL,
)
_VERBOSE = re.compile(r"\(\?[a-zA-Z0-9]*x")
_LOOKS_AROUND = re.compile(r"[$^]|\\[ABbGZzmM]|\(\?[<=!(>]|\(\*|[*+?}]\+")
_inline_until: ContextVar[float | None] = ContextVar("inline_until", default=None)
timed_out_patterns: ContextVar[set[str] | None] = ContextVar("runaways", default=None)
"""The patterns that have timed out in the current run. They are given far less time from then on."""

P = ParamSpec("P")
T = TypeVar("T")


class _NeedsThread(Exception):
    pass


@dataclass(slots=True)
class _Allowance:
    items: int = limits.PATTERN_ITEMS
    seen: set[str] = field(default_factory=set)


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)
_is_checking: ContextVar[bool] = ContextVar("is_checking", default=True)


@contextmanager
def limited_patterns() -> Iterator[None]:
    """Within this block, `check` refuses patterns once their total size is over the limit."""
    token = _allowance.set(_allowance.get() or _Allowance())
    try:
        yield
    finally:
        _allowance.reset(token)


def _escape_braces_and_measure(pattern: str) -> tuple[str, int]:
    """Return the pattern with stray braces made literal, as Python and JavaScript read them, and its size in items.

    The engine would read `x{e}` as a fuzzy match of anything. It also unrolls counted repeats while
    compiling, where no timeout applies, so their product is bounded here.
    """
    # Comments can hide brackets in a verbose pattern, so there every repeat is taken to cover all before it.
    verbose = bool(_VERBOSE.search(pattern))
    sizes, last, pieces = [0], 0, []
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        pieces.append(r"\{" if text == "{" else text)
        if token["least"] is not None or text == "+":
            copies = 2 if text == "+" else int(token["least"] or 0) + bool(token["open"])
            last = sizes[-1] if verbose and text != "+" else last
            sizes[-1] += last * max(copies - 1, 0)
            last *= max(copies, 1)
        elif text == "(" and not verbose:
            sizes.append(0)
        elif text == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif not token["gap"]:
            sizes[-1] += 1
            last = sizes[-1] if verbose and text == ")" else 1
        if sizes[-1] > MAX_SIZE:
            raise ValueError(f"The pattern's repeats multiply to more than {MAX_SIZE:,} items")
    return "".join(pieces), sum(sizes)


def _source_and_size(pattern: str) -> tuple[str, int]:
    if not pattern:
        raise ValueError("An empty pattern matches everything")
    if len(pattern) > MAX_SIZE:
        raise ValueError(f"A pattern can have at most {MAX_SIZE:,} characters")
    source, items = translate_escapes(normalize("NFC", pattern)), 0
    if "{" in source or ")+" in source or "(?" in source:
        source, items = _escape_braces_and_measure(source)
    return source, max(items, len(source))


def _cache_weight(built: object) -> int:
    """Weigh a cached pattern so that about a thousand fit. Most are used once, and keeping more slows a worker."""
    return max(sys.getsizeof(built), _CACHED_BYTES // 1024)


@lru_cache(16)  # The few that every test shares skip the lock and the bookkeeping.
@cached(LRUCache(_CACHED_BYTES, getsizeof=_cache_weight), key=lambda text: text, lock=Lock())
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile the pattern, or raise ValueError if it is empty, too large or invalid."""
    source, _ = _source_and_size(pattern)
    try:
        return regex.compile(source, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"The pattern does not compile: {error}") from None
    finally:
        regex.purge()  # Even with its cache off, the library keeps the text of every pattern.


@lru_cache(256)
def _size_if_usable(pattern: str) -> int:
    source, items = _source_and_size(pattern)
    if items > _MOST_ITEMS_COMPILED_LATE or not is_plain(source):
        compile_pattern(pattern)
    return items


def without_checking_patterns(read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Read stored content, whose patterns were checked when it was saved."""
    token = _is_checking.set(False)
    try:
        return read(*args, **kwargs)
    finally:
        _is_checking.reset(token)


def check(pattern: str) -> str:
    """Return the pattern unchanged, or raise a ValueError that says why it cannot be used."""
    if not _is_checking.get():
        return pattern
    if (allowance := _allowance.get()) is None:
        _size_if_usable(pattern)
    elif pattern not in allowance.seen:
        if allowance.items >= 0:
            allowance.items -= _size_if_usable(pattern)
        if allowance.items < 0:
            most = limits.PATTERN_ITEMS
            raise ValueError(f"With repeats written out, the patterns come to over the limit of {most:,} items in all")
        allowance.seen.add(pattern)
    return pattern


@lru_cache(256)
def _compile_with_re(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def is_found(pattern: str, text: str) -> bool:
    """Return whether the pattern matches anywhere in the text. Call it under `with_timeout`."""
    check_deadline()
    text = normalize("NFC", text)
    if is_literal(source := normalize("NFC", pattern)):
        return source in text
    if text.isascii():
        if (found := search_phrases(pattern, text)) is not None:
            return found
        # Most patterns are searched once, so compiling is most of their cost, and `re` compiles in under half the time.
        if len(text) <= longest_text_for_re(pattern):
            return _compile_with_re(pattern).search(text) is not None
    return _search_with_timeout(pattern, lambda **limit: compile_pattern(pattern).search(text, **limit) is not None)


def spans(pattern: str, text: str) -> list[tuple[int, int]]:
    """Return where the pattern has non-empty matches in a text that is in NFC. Call it under `with_timeout`."""
    return _search_with_timeout(
        pattern, lambda **limit: [m.span() for m in compile_pattern(pattern).finditer(text, **limit) if m[0]]
    )


def _search_with_timeout(pattern: str, search: Callable[..., T]) -> T:
    until, known = _inline_until.get(), timed_out_patterns.get()
    if until is None:
        seconds = RUNAWAY_SECONDS if known and pattern in known else THREAD_SECONDS
    elif monotonic() < until:
        seconds = INLINE_SECONDS
    else:
        raise _NeedsThread
    try:
        return search(concurrent=until is None, timeout=seconds)
    except (TimeoutError, MemoryError):
        if until is not None:
            raise _NeedsThread from None
        if known is not None:
            known.add(pattern)
        reason = f"The pattern /{pattern}/ ran for over {THREAD_SECONDS:g} s and was stopped. Simplify its repeats."
        raise CouldNotRun("limit", reason) from None


def matches_any_text(pattern: str) -> bool:
    """Return whether the pattern plainly matches any text: it matches the empty one, with no anchor or lookaround."""
    if _LOOKS_AROUND.search(pattern):
        return False
    # On a busy machine even a trivial search can run out of time, but hardly twice in a row.
    for _ in range(2):
        with suppress(TimeoutError, ValueError):
            return compile_pattern(pattern).search("", timeout=RUNAWAY_SECONDS) is not None
    return False


def check_deadline() -> None:
    """Move the current `with_timeout` work to a thread if it has run too long. Slow loops should call this often."""
    if (until := _inline_until.get()) is not None and monotonic() >= until:
        raise _NeedsThread


async def with_timeout(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do pure work that searches patterns. If they are slow, the work starts again in a thread with more time."""
    token = _inline_until.set(monotonic() + INLINE_WORK_SECONDS)
    try:
        return work(*args, **kwargs)
    except _NeedsThread:
        pass
    finally:
        _inline_until.reset(token)
    return await in_thread(lambda: work(*args, **kwargs))
