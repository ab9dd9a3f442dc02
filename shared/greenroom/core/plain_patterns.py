"""The patterns whose spelling alone shows that they compile. Telling takes a small part of the time of compiling."""

import re

_ESCAPE = r"\\[dwsnt !-/:-@\[-`{-~]"
_SET = rf"\[\^?+(?:a-z|A-Z|0-9|[^\\\[\]^-]|{_ESCAPE})++\]"
_REPEAT = r"(?:(?:[?*+]|\{[1-9]\})\??+)?+"
_PIECE = rf"(?:[^\\\[\]()|^$?*+{{}}]|{_ESCAPE}|{_SET}){_REPEAT}|[|^$]|\\b"
_PLAIN = re.compile(rf"(?:\(\?i\))?+(?:{_PIECE}|\((?:\?:)?+(?:{_PIECE})++\){_REPEAT})++")


def is_plain(pattern: str) -> bool:
    """False says nothing: only the engine can refuse a pattern."""
    return _PLAIN.fullmatch(pattern) is not None
