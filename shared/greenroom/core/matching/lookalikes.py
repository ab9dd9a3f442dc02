"""Says how two texts differ when they look alike, so that a failure does not seem to contradict itself."""

import re
from functools import lru_cache
from unicodedata import category, name, normalize

from greenroom.core.matching.text import ELLIPSIS, INVISIBLE, PLAIN_MARKS

_LONGEST_WANTED, _LONGEST_TEXT = 200, 10_000
_UNSEEN = "\0"
# Cyrillic letters, Greek letters and digits, and the Latin letters that they are taken for.
_TAKEN_FOR = str.maketrans(
    "\u0430\u0432\u0435\u043a\u043c\u043d\u043e\u0440\u0441\u0442\u0443\u0445\u0456\u0458\u0455"
    "\u03b1\u03b2\u03b5\u03b9\u03ba\u03bd\u03bf\u03c1\u03c4\u03c7"
    "0l`",
    "abekmhopctyxijsabeikvoptxoi'",
)


@lru_cache(4096)
def _shape(character: str) -> str:
    """Return one character that stands for all those which look like this one."""
    if character.isspace():
        return " "
    if INVISIBLE.match(character) or category(character) in ("Cc", "Cf"):
        return _UNSEEN
    plain = character if character == ELLIPSIS else PLAIN_MARKS.get(character, normalize("NFKD", character)[0])
    return plain.casefold()[0].translate(_TAKEN_FOR)


def _describe_character(character: str) -> str:
    return f"U+{ord(character):04X} {name(character, 'LINE FEED' if character == chr(10) else '')}".rstrip()


def describe_lookalike(wanted: str, text: str) -> str:
    """Return a remark on the first character by which a part of the text only looks like `wanted`, or "" if none."""
    wanted, text = normalize("NFC", wanted.strip()), normalize("NFC", text[:_LONGEST_TEXT])
    if not wanted or len(wanted) > _LONGEST_WANTED or wanted in text:
        return ""
    shapes = re.sub(" +", " ", "".join(map(_shape, wanted)).replace(_UNSEEN, ""))
    pattern = f"{_UNSEEN}*+".join(f" [ {_UNSEEN}]{{0,9}}+" if each == " " else re.escape(each) for each in shapes)
    if not shapes or not (found := re.search(pattern, "".join(map(_shape, text)))):
        return ""
    for written, seen in zip(wanted, text[found.start() : found.end()], strict=False):
        if written.casefold() != seen.casefold():
            return f" (it has {_describe_character(seen)} where the test has {_describe_character(written)})"
    return ""
