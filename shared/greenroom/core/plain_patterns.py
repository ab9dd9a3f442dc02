"""What a pattern's spelling alone shows. Telling takes a small part of the time of compiling."""

import re

# Each possessive repeat is of an atomic group. Before Python 3.11.5, any other kept what a failed round had read.
_ESCAPE = r"\\[dwsnt !-/:-@\[-`{-~]"
_SET = rf"\[\^?+(?>a-z|A-Z|0-9|[^\\\[\]^-]|{_ESCAPE})++\]"
_REPEAT = r"(?>(?:[?*+]|\{[1-9]\})\??+)?+"
_PIECE = rf"(?:[^\\\[\]()|^$?*+{{}}]|{_ESCAPE}|{_SET}){_REPEAT}|[|^$]|\\b"
_PLAIN = re.compile(rf"(?>\(\?i\))?+(?>{_PIECE}|\((?>\?:)?+(?>{_PIECE})++\){_REPEAT})++")
_LITERAL = re.compile(r"[^\\\[\]()|^$?*+{}.]++")


def is_literal(pattern: str) -> bool:
    """Whether it stands for its own text and nothing else."""
    return _LITERAL.fullmatch(pattern) is not None


def is_plain(pattern: str) -> bool:
    """Whether it is sure to compile. False says nothing: only the engine can refuse a pattern."""
    return _PLAIN.fullmatch(pattern) is not None
