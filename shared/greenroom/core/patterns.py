"""Users' regular expressions: Unicode-aware, compared in NFC, and stopped when they run away."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import ParamSpec, TypeVar
from unicodedata import normalize

import regex

from greenroom.core.errors import CouldNotRun

MAX_SIZE = 20_000
INLINE_SECONDS = 0.005
THREAD_SECONDS = 1.0

_TOKEN = re.compile(
    r"(?P<gap>\s|\(\?#[^)]*\))|\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]"
    r"|\{(?=,?\d)(?P<least>\d{0,9})(?P<open>,\d{0,9})?\}|.",
    re.DOTALL,
)
_VERBOSE = re.compile(r"\(\?[a-zA-Z0-9]*x")
_in_thread = ContextVar("in_thread", default=False)
# Its own threads, so that runaway patterns queue behind each other and not in front of name look-ups.
_threads = ThreadPoolExecutor(2, "pattern")

P = ParamSpec("P")
T = TypeVar("T")


class _Slow(Exception):
    pass


def _tamed(pattern: str) -> str:
    """The pattern with its stray braces made literal, as Python and JavaScript read them.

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
    return "".join(pieces)


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> regex.Pattern[str]:
    """A ValueError if the pattern is empty, too large or does not compile."""
    if not pattern:
        raise ValueError("An empty pattern matches everything")
    if len(pattern) > MAX_SIZE:
        raise ValueError(f"A pattern can have at most {MAX_SIZE:,} characters")
    source = normalize("NFC", pattern)
    if "{" in source or ")+" in source or "(?" in source:
        source = _tamed(source)
    try:
        return regex.compile(source, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"The pattern does not compile: {error}") from None


def found(pattern: str, text: str) -> bool:
    """Whether the pattern is anywhere in the text. Call it under `patiently`."""
    in_thread = _in_thread.get()
    try:
        seconds = THREAD_SECONDS if in_thread else INLINE_SECONDS
        return compiled(pattern).search(normalize("NFC", text), concurrent=in_thread, timeout=seconds) is not None
    except (TimeoutError, MemoryError):
        if in_thread:
            reason = f"The pattern /{pattern}/ ran for over {THREAD_SECONDS:g} s and was stopped. Simplify its repeats."
            raise CouldNotRun("limit", reason) from None
        raise _Slow from None


async def patiently(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do pure work that searches patterns. If one is slow, the work starts again in a thread with more time."""
    try:
        return work(*args, **kwargs)
    except _Slow:
        context = copy_context()
        context.run(_in_thread.set, True)
        return await asyncio.get_running_loop().run_in_executor(_threads, lambda: context.run(work, *args, **kwargs))
