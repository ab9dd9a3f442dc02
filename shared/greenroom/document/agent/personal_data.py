"""Finds personal data in text. Patterns find candidates, and libraries that load on first use check them."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Literal, NamedTuple

import regex

Preset = Literal["email", "phone", "card", "iban", "cpf", "cnpj"]

_NATIONAL_NUMBERS_OF = ("BR", "US", "GB")
_GAP = r"[\p{Zs}\p{Pd}./]?"
_EMAIL = regex.compile(r"\w[\w.%+'-]{0,63}+@(?:[\w-]{1,63}+\.){1,8}\p{L}[\w-]{1,62}")
_CARD_GROUPS = ((4, 4, 4, 4), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3), (4, 4, 4, 4, 3), (13,), (17,), (18,))
_IBAN = regex.compile(r"(?i)(?<![a-z\d])[a-z]{2}\d\d(?:[\p{Zs}-]?[a-z\d]){11,30}")
_PHONE_GAP = r"[\p{Zs}\p{Pd}.]?"
_NATIONAL_PHONE = regex.compile(
    r"(?<![\w+(]|\d[\p{Pd}.,/])\(?(?:"
    + r"0?\d\d\)?_(?:9_)?\d{4}_\d{4}|\d{3}\)?_\d{3}_\d{4}|0\d{2,4}\)?_\d{3,4}_\d{3,4}".replace("_", _PHONE_GAP)
    + r")(?!\w|[\p{Pd}.,/]\d)"
)
_INTERNATIONAL_PHONE = regex.compile(r"(?<!\w)\+\d(?:[\p{Zs}\p{Pd}.()]{0,3}\d){6,15}")
_END_OF_GROUP = regex.compile(r"(?<=\d)(?=\p{Zs})")
_WORD = regex.compile(r"\w+")
_NOT_ALPHANUMERIC = regex.compile(r"[\W_]")


class Found(NamedTuple):
    start: int
    end: int
    value: str
    """The value in a normal form, which is the same however it was written."""


def _groups_pattern(*sizes: int, of: str = r"\d") -> str:
    return _GAP.join(f"{of}{{{size}}}" for size in sizes)


def _compact(written: str) -> str:
    return "".join(str(int(c)) if c.isdecimal() else c for c in _NOT_ALPHANUMERIC.sub("", written)).upper()


def _find_valid_numbers(library: str, shapes: list[regex.Pattern[str]], text: str) -> Iterator[Found]:
    is_valid = import_module(f"stdnum.{library}").is_valid
    for shape in shapes:
        for match in shape.finditer(text, overlapped=True):
            # One digit repeated passes some checksums, and is nobody's number.
            if len(set(value := _compact(match[0]))) > 1 and is_valid(value):
                yield Found(*match.span(), value)


def _number_finder(library: str, *shapes: str) -> Callable[[str], Iterator[Found]]:
    return partial(_find_valid_numbers, library, [regex.compile(rf"(?<!\d){shape}(?!\d)") for shape in shapes])


def _ibans(text: str) -> Iterator[Found]:
    from stdnum import iban

    for match in _IBAN.finditer(text, overlapped=True):
        # A candidate runs on into the words after it.
        for word in _WORD.finditer(match[0]):
            if iban.is_valid(value := _compact(match[0][: word.end()]), check_country=False):
                yield Found(match.start(), match.start() + word.end(), value)
                break


def _emails(text: str) -> Iterator[Found]:
    if "@" in text:
        yield from (Found(*match.span(), match[0].lower()) for match in _EMAIL.finditer(text))


def _phone_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the whole text, then each likely number alone, since the library misses one that has digits next to it."""
    yield 0, len(text)
    for match in _NATIONAL_PHONE.finditer(text, overlapped=True):
        yield match.span()
    for match in _INTERNATIONAL_PHONE.finditer(text):
        for end in _END_OF_GROUP.finditer(text, match.start(), match.end() + 1):
            yield match.start(), end.start()


def _phones(text: str) -> Iterator[Found]:
    from phonenumbers import PhoneNumberFormat, PhoneNumberMatcher, format_number

    for start, end in _phone_spans(text):
        for region in _NATIONAL_NUMBERS_OF:
            # By default it stops looking after many near misses, which would let a later number through.
            for match in PhoneNumberMatcher(text[start:end], region, max_tries=sys.maxsize):
                yield Found(start + match.start, start + match.end, format_number(match.number, PhoneNumberFormat.E164))


FINDERS: dict[Preset, Callable[[str], Iterator[Found]]] = {
    "email": _emails,
    "phone": _phones,
    "card": _number_finder("luhn", *(f"(?=[2-6]){_groups_pattern(*sizes)}" for sizes in _CARD_GROUPS)),
    "iban": _ibans,
    "cpf": _number_finder("br.cpf", _groups_pattern(3, 3, 3, 2)),
    "cnpj": _number_finder("br.cnpj", _groups_pattern(2, 3, 3, 4, of=r"[\dA-Z]") + _GAP + r"\d\d"),
}
"""The function that finds each preset. Its matches may overlap."""
