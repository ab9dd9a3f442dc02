"""What every part of the document shares: strict types, no unknown fields, and no change once read."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from greenroom.core.origins import origin_of


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, use_attribute_docstrings=True)


def _label(text: str) -> str:
    if not text.strip():
        raise ValueError("It cannot be blank")
    if len(text) > 200:
        raise ValueError("It can have at most 200 characters")
    if not text.isprintable() and any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in text):
        raise ValueError("It cannot hold line breaks or control characters")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It cannot be blank")
    return text


def _address(url: str) -> str:
    origin_of(url)
    if "@" in url.split("/")[2]:
        raise ValueError("A password in an address would be stored readable. Put it in a secret or a header")
    return url


Label = Annotated[str, AfterValidator(_label)]
"""A short name that people choose. It is safe in a text column and on one line of a log."""
Text = Annotated[str, AfterValidator(_not_blank)]
Address = Annotated[str, AfterValidator(_address)]
