"""Matchers: how a check or a mock says what value it wants."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from greenroom.core.json_values import ABSENT, json_equal
from greenroom.core.jsons import Json, as_text, dumps
from greenroom.core.patterns import check, is_found
from greenroom.core.redaction import without_sensitive
from greenroom.document.base.strict import Strict, Text
from greenroom.document.checks.base import Place, Problem, Rewrite, TextKind, rewrite_strings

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

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        [field] = self.model_fields_set
        kind: TextKind = "pattern" if field == "regex" else "plain"
        return self.model_copy(update={field: rewrite_strings(getattr(self, field), rewrite, (*place, field), kind)})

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


class BareMatcher(Matcher):
    """A matcher that is written as a bare string, which is its `regex`."""

    def with_texts(self, rewrite: Rewrite, place: Place = ()) -> Self:
        return self.model_copy(update={"regex": rewrite(self.regex, place, "bare")})


def _read_any_form(value: Json, read: ValidatorFunctionWrapHandler) -> Matcher:
    if isinstance(value, list):
        raise ValueError('An array is not a matcher. Write {"equals": [...]}')
    if isinstance(value, str):
        return BareMatcher.model_validate({"regex": value})
    matcher: Matcher = read(value if isinstance(value, dict) else {"equals": value})
    return matcher


def _keep_bare(matcher: Matcher, write: SerializerFunctionWrapHandler) -> Json:
    return matcher.regex if isinstance(matcher, BareMatcher) else write(matcher)


_short_forms = WrapValidator(_read_any_form, json_schema_input_type=Matcher | str | float | bool | None)
AnyMatcher = Annotated[Matcher, _short_forms, WrapSerializer(_keep_bare)]
Matchers = dict[str, AnyMatcher]
"""Maps dotted paths to the matcher that the value at each must fit."""


def rewrite_matchers(matchers: Mapping[str, Matcher], rewrite: Rewrite, place: Place) -> dict[str, Matcher]:
    """Return the matchers with their texts rewritten. Each stands under its path at `place`."""
    return {path: matcher.with_texts(rewrite, (*place, path)) for path, matcher in matchers.items()}


def mismatched_paths(matchers: Mapping[str, Matcher], look_up: Callable[[str], Json]) -> list[str]:
    """Return the paths whose values do not fit their matchers."""
    return [path for path, matcher in matchers.items() if not matcher.fits(look_up(path))]
