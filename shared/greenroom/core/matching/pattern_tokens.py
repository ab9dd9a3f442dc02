"""Splits a pattern into tokens, for the code that must tell its literal text from its syntax."""

import re

_SYNTAX = (
    r"(?P<flags>\(\?[a-zA-Z01-]*\)|\(\?#[^)]*\))"
    r"|(?P<open>\((?:\?(?:[a-zA-Z-]*:|<?[=!]|P?<\w+>|\(\w+\)|P[=>]\w+|&\w+|[>|])|\*[A-Z]+)?)|(?P<close>\))|(?P<or>\|)"
    r"|(?P<set>\[\^?+\]?+(?>\[:\^?\w+:\]|\\.|[^\]\\])*+\])"
    r"|(?P<repeat>(?:[?*+]|\{(?=,?\d)\d*,?\d*\})[?+]?)|(?P<anchor>[$^]|\\[AZzbB])"
    r"|(?P<escape>\\(?:[pPNu]\{[^}]*\}|[pP]\w|[gk]<\w+>|x\w\w|u\w{4}|U\w{8}|\d+|[a-zA-Z]))"
    r"|(?P<any>\.)|(?P<literal>\\?.)"
)
_TOKEN = re.compile(_SYNTAX, re.DOTALL)
_VERBOSE_TOKEN = re.compile(rf"(?P<comment>\s+|#[^\n]*)|{_SYNTAX}", re.DOTALL)
_VERBOSE = re.compile(r"\(\?[a-zA-Z0-9]*x")
_PLAIN_TEXT = re.compile(r"(?>[^\\\[\]()|^$?*+{}]|\\[^a-zA-Z0-9])++")
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)

Token = tuple[str, str]
"""A token's kind, which is the name of a group above, and its text. A literal's character is its last."""


def is_verbose(pattern: str) -> bool:
    return _VERBOSE.search(pattern) is not None


def split_pattern(pattern: str) -> list[Token]:
    tokens = (_VERBOSE_TOKEN if is_verbose(pattern) else _TOKEN).finditer(pattern)
    return [(token.lastgroup or "", token[0]) for token in tokens]


def as_plain_text(pattern: str) -> str | None:
    """Return the text that a pattern spells if it has no syntax but dots and escaped punctuation, or else None."""
    if not pattern.strip(".") or not _PLAIN_TEXT.fullmatch(pattern):
        return None
    return _ESCAPED.sub(r"\1", pattern) if "\\" in pattern else pattern
