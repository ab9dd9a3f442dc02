"""The base model and text types of the document: strictly typed, frozen, and with no unknown fields."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict
from yarl import URL

from greenroom.core.jsons import Json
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


DOT_SEGMENTS = (".", "..")
"""HTTP clients remove these from a URL's path, so they cannot be used as names in one."""


def _addressable(text: str) -> str:
    if text in DOT_SEGMENTS:
        raise ValueError(f"It cannot be `{text}`, which URLs leave out")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It cannot be blank")
    return text


def _address(url: str) -> str:
    if "{{" in url:
        raise ValueError("This address is not a template. Write it out")
    origin_of(url)
    if "@" in URL(url).raw_authority:
        raise ValueError("A password in an address would be stored readable. Put it in a secret or a header")
    return url


def _moment(value: Json) -> datetime:
    try:
        moment = datetime.fromisoformat(value.upper())
    except (AttributeError, ValueError):
        moment = None
    if moment is None or moment.tzinfo is None or not 1 < moment.year < 9999:
        raise ValueError("Write the time as RFC 3339, with an offset: 2027-01-08T18:30:00-03:00")
    return moment


Moment = Annotated[datetime, BeforeValidator(_moment)]
Label = Annotated[str, AfterValidator(_label)]
"""A short name that people choose. It is safe in a text column and on one line of a log."""
ContactId = Annotated[Label, AfterValidator(_addressable)]
Text = Annotated[str, AfterValidator(_not_blank)]
Address = Annotated[str, AfterValidator(_address)]
