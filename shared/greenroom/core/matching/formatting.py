"""Removes a model's formatting, so that `**full** refund` and `1,500` read as `full refund` and `1500`."""

import html
import re
from unicodedata import normalize

# It finds a mark, `](`, or a comma between digits. `re` is far quicker with a pattern that begins with one set.
_MAY_BE_FORMATTED = re.compile(r"[*_`~\\&<\uff10-\uff5a\],](?:(?<![\],])|(?<=\])\(|(?<=\d,)\d)")
_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\([^()\s]{1,2000}\)")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|code)>")
# An asterisk between spaces is a bullet or a product, and an underscore inside a word is a part of a name.
_EMPHASIS = re.compile(
    r"(?=[\\*`~_])"  # This only saves trying each alternative at every other character.
    r"(?:\\(?P<escaped>[!-/:-@\[-`{-~])|(?P<product>(?<=\d)\*(?=\d))|(?<=\S)\*{1,3}|\*{1,3}(?=\S)|`|~~"
    r"|(?<!\w)_{1,3}(?=[^\s_])|(?<=[^\s_])_{1,3}(?!\w))"
)
_BOLD = re.compile(r"(?<![\w*])\*\*([^*\n]{1,300})\*\*(?![\w*])")
_ENTITY = re.compile(r"&#?\w{2,8};")
_FULL_WIDTH = re.compile(r"[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")
# It looks back from after the first digit, since `re` is quicker with a pattern that begins with a set.
_GROUPED_NUMBER = re.compile(r"[1-9](?<![\d,.].)\d{0,2}(?:,\d{3}){1,6}(?!,?\d)")


def without_thousands_separators(text: str) -> str:
    return _GROUPED_NUMBER.sub(lambda number: number[0].replace(",", ""), text) if "," in text else text


def without_bold(text: str) -> str:
    return _BOLD.sub(r"\1", text)


def without_formatting(text: str) -> str:
    """Return the text without inline Markdown, simple HTML, full-width letters and thousands separators."""
    if not _MAY_BE_FORMATTED.search(text):
        return text
    text = _TAG.sub("", _LINK.sub(r"\1", text))
    text = _EMPHASIS.sub(lambda mark: mark["escaped"] or mark["product"] or "", text)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return without_thousands_separators(_FULL_WIDTH.sub(lambda letters: normalize("NFKC", letters[0]), text))


def with_and_without_formatting(text: str) -> list[str]:
    """List the text as it is written and, if that differs, without its formatting."""
    plain = without_formatting(text)
    return [text] if plain == text else [text, plain]
