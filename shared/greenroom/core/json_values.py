"""Helpers that look inside users' JSON: dotted paths, equality, and the strings that a value holds."""

from collections.abc import Iterator
from typing import Final
from unicodedata import normalize

from greenroom.core.jsons import Json

ABSENT: Final = object()


def value_at(value: Json, path: str) -> Json:
    """Return the value at a dotted path, or ABSENT. Numbers index arrays, and a key may itself hold dots."""
    if isinstance(value, dict):
        if path in value:
            return value[path]
        # No key is looked for past the longest, or a long path would cost the square of its length.
        cut = len(path) if len(path) < 200 else max(map(len, value), default=0) + 1
        while (cut := path.rfind(".", 0, cut)) > 0:
            if path[:cut] in value and (inner := value_at(value[path[:cut]], path[cut + 1 :])) is not ABSENT:
                return inner
    elif isinstance(value, list):
        index, dot, rest = path.partition(".")
        if index.isdecimal() and len(index) < 10 and int(index) < len(value):
            return value_at(value[int(index)], rest) if dot else value[int(index)]
    return ABSENT


def json_equal(left: Json, right: Json) -> bool:
    """Return whether two JSON values are equal. 1 equals 1.0, but not "1" or true. Text is compared in NFC."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    if isinstance(left, str) and isinstance(right, str):
        return normalize("NFC", left) == normalize("NFC", right)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def strings_in(value: Json, place: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield every string value, with the keys and indexes that lead to it."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(item, (*place, key))


def deeper_than(value: Json, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        level = [each for each in level if type(each) is dict or type(each) is list]
        if not level:
            return False
        level = [item for each in level for item in (each.values() if type(each) is dict else each)]
    return True
