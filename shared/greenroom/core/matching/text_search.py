"""Searches what a model wrote for a required or a forbidden text, through its formatting.

What is forbidden is searched for more widely, since a miss there is a pass that was not earned.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import repeat

from greenroom.core.matching.formatting import with_and_without_formatting, without_thousands_separators
from greenroom.core.matching.pattern_tokens import split_pattern
from greenroom.core.matching.text import contains, fold_case, on_one_line
from greenroom.core.matching.text_patterns import is_found_as_read

_NAMES_FORMATTING = re.compile(r"\\[*\[]|`|\[[^\]]{0,40}\*|</?\w+>|\\d[^|]{0,9},|\\d\{[4-9]")
_NAMES_THE_WHOLE_TEXT = re.compile(r"(?<![\\\[])\^|(?<!\\)\$|\\[AZz]|\(\?<?!")
_NAMES_A_CASE = re.compile(r"\(\?[a-zA-Z]*-[a-zA-Z]*i|\\[pPNxuU]|\[:|\[[^\]]{0,40}[^\W\d]-[^\W\d]")
_ESCAPE = re.compile(r"\\.")


def _texts_to_search(pattern: str, text: str) -> list[str]:
    """List the spellings of the text to search. A pattern that is about formatting sees only what was written."""
    texts = with_and_without_formatting(text)
    return texts[:1] if len(texts) > 1 and _NAMES_FORMATTING.search(pattern) else texts


@lru_cache(256)
def _is_in_lower_case(pattern: str) -> bool:
    """Return whether the pattern spells words in lower case, and says nothing else about letter case."""
    letters = "".join(_ESCAPE.sub("", text) for kind, text in split_pattern(pattern) if kind in ("literal", "set"))
    return letters.islower() and not _NAMES_A_CASE.search(pattern)


def has_required_pattern(text: str, pattern: str) -> bool:
    """Return whether the pattern is found. Call it under `with_timeout`."""
    if is_found_as_read(pattern, text):
        return True
    # `^[\w ]+$` rules formatting out, and must not pass because the formatting was removed.
    others = [] if _NAMES_THE_WHOLE_TEXT.search(pattern) else _texts_to_search(pattern, text)[1:]
    return any(is_found_as_read(pattern, each) for each in others)


def has_forbidden_pattern(text: str, pattern: str) -> bool:
    """Return whether the pattern is found, or stands in the text as it was typed. Call it under `with_timeout`.

    One that is all in lower case is found in any case, as a model begins a sentence with any word.
    """
    texts = _texts_to_search(pattern, text)
    if any(map(is_found_as_read, repeat(pattern), texts)):
        return True
    if _is_in_lower_case(pattern):
        texts = [each.lower() for each in texts]
        if any(is_found_as_read(pattern, each) for each in texts if each != text):
            return True
    # As patterns, `refund (full)` and `call +1 555` do not match those very texts.
    return " " in pattern.strip() and any(contains(each, pattern) for each in texts)


def forbidden_text_finder(text: str, *, ignore_case: bool) -> Callable[[str], bool]:
    """Return `has_forbidden_text` for this text, which is read only once however many parts are searched for."""
    spellings = with_and_without_formatting(fold_case(text) if ignore_case else text)
    lines = {each: on_one_line(each) for each in spellings}

    def has(part: str) -> bool:
        part = fold_case(part) if ignore_case else part
        parts = {part, without_thousands_separators(part)}
        return any(contains(each, one, line=line) for each, line in lines.items() for one in parts)

    return has


def has_forbidden_text(text: str, part: str, *, ignore_case: bool) -> bool:
    """Return whether the plain text `part` is anywhere in the text, even inside a word."""
    return forbidden_text_finder(text, ignore_case=ignore_case)(part)
