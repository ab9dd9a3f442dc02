"""Matchers: how a check or a mock says what value it wants."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from greenroom.core.json_values import ABSENT, json_equal
from greenroom.core.jsons import Json, as_text, dumps
from greenroom.core.patterns import check, is_found
from greenroom.core.redaction import without_sensitive
from greenroom.document.base.strict import Strict, Text
from greenroom.document.checks.base import Place, Problem

Pattern = Annotated[str, AfterValidator(check)]

_JAVASCRIPT_LITERAL = re.compile(r"/.+/[gimsu]{1,5}", re.DOTALL)


def javascript_literals(patterns: Sequence[str], place: Place = ()) -> Iterator[Problem]:
    """Report patterns such as `/word/i`. They are hardly ever found, so a check that forbids one always passes."""
    for n, pattern in enumerate(patterns):
        if _JAVASCRIPT_LITERAL.fullmatch(pattern):
            yield (*place, n), r"The slashes and flags would be searched for. Write `(?i)word`, or `\/` for a slash."


class Matcher(Strict):
    equals: Json = None
    regex: Pattern = ""
    present: bool = True
    judge: Text = ""
    """A criterion that the judge must find the value to meet."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("A matcher has exactly one of `equals`, `regex`, `judge` and `present`")
        return self

    def fits(self, value: Json) -> bool:
        """Return whether the value, which may be ABSENT, fits.

        Any value fits `judge` here: the check asks the judge later.
        """
        if "present" in self.model_fields_set:
            return self.present == (value is not ABSENT)
        if value is ABSENT or self.judge:
            return value is not ABSENT
        return is_found(self.regex, as_text(value)) if self.regex else json_equal(self.equals, value)

    @property
    def wants_absence(self) -> bool:
        return not self.present

    def __str__(self) -> str:
        if "present" in self.model_fields_set:
            return "present" if self.present else "absent"
        if self.judge:
            return f"meeting {dumps(self.judge).decode()}"
        return (
            f"matching /{self.regex}/" if self.regex else f"equal to {dumps(without_sensitive(self.equals)).decode()}"
        )


def _expand_short_form(value: Json) -> Json:
    if isinstance(value, list):
        raise ValueError('An array is not a matcher. Write {"equals": [...]}')
    return value if isinstance(value, dict) else {"regex" if isinstance(value, str) else "equals": value}


_short_forms = BeforeValidator(_expand_short_form, json_schema_input_type=Matcher | str | float | bool | None)
AnyMatcher = Annotated[Matcher, _short_forms]
Matchers = dict[str, AnyMatcher]
"""Maps dotted paths to the matcher that the value at each must fit."""


def mismatched_paths(matchers: Mapping[str, Matcher], look_up: Callable[[str], Json]) -> list[str]:
    """Return the paths whose values do not fit their matchers."""
    return [path for path, matcher in matchers.items() if not matcher.fits(look_up(path))]
