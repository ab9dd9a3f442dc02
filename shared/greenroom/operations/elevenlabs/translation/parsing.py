"""This module parses the JSON that ElevenLabs' clients send.

Each field is translated, or only stored to be read back, or refused by name.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, ClassVar, NoReturn, TypeVar

from pydantic import AfterValidator, model_validator

from greenroom.core.errors import BadInput, Fault
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.parsing import Parsed
from greenroom.document.base.faults import validate_as
from greenroom.document.base.strict import Strict
from greenroom.document.base.templates import root_of

SECRET_PREFIX = "secret__"


class Payload(Strict):
    """The base of ElevenLabs' objects. An unknown field is refused unless it is empty, ignored or neutral."""

    ignored_fields: ClassVar[str] = ""
    """The fields that cannot change a verdict, with spaces between them."""
    neutral_values: ClassVar[JsonObject] = {}
    """The fields that Greenroom does not support, each with the one value that asks for nothing and so is accepted."""

    @model_validator(mode="before")
    @classmethod
    def _drop_ignored_fields(cls, sent: Json) -> Json:
        if not isinstance(sent, dict):
            return sent
        ignored, known = cls.ignored_fields.split(), cls.model_fields

        def matters(key: str, value: Json) -> bool:
            return key in known or (key not in ignored and bool(value) and value != cls.neutral_values.get(key))

        return {key: value for key, value in sent.items() if value is not None and matters(key, value)}


PayloadT = TypeVar("PayloadT", bound=Payload)


def parse_payload(model: type[PayloadT], sent: Json) -> PayloadT:
    try:
        return validate_as(model, Parsed.of(sent))
    except BadInput as error:
        unsupported = r"Greenroom does not support \1 here, and ignoring it could change a verdict."
        faults = (Fault(f.pointer, re.sub(r"^Unknown field (`.*?`)\..*", unsupported, f.message)) for f in error.faults)
        raise BadInput(error.code, faults) from None


def refuse(pointer: str, message: str, code: str = "invalid_request") -> NoReturn:
    raise BadInput(code, [Fault(pointer, message)])


@contextmanager
def faults_in_translation(what: str) -> Iterator[None]:
    """Move each fault's pointer into its message, since it points into a translation that the caller never saw."""
    try:
        yield
    except BadInput as error:
        faults = (Fault("", f"In {what} as Greenroom holds it, at `{f.pointer}`: {f.message}") for f in error.faults)
        raise BadInput(error.code, faults) from None


def get_nested(sent: Json, *keys: str) -> Json:
    """Return the value under these nested keys, or None if there is none."""
    for key in keys:
        sent = sent.get(key) if isinstance(sent, dict) else None
    return sent


def apply_patch(base: Json, patch: Json) -> Json:
    """Merge the patch into the base, key by key. Arrays, a `workflow` and the variables are replaced whole."""
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    replaced_whole = ("workflow", "dynamic_variable_placeholders")
    return base | {
        key: value if key in replaced_whole else apply_patch(base.get(key), value) for key, value in patch.items()
    }


def _refuse_reserved_name(name: str) -> str:
    if root := root_of(name):
        raise ValueError(f"`{root}` has a meaning of its own in Greenroom's templates. Give the variable another name")
    return name


def _without_secrets(variables: JsonObject) -> JsonObject:
    return {name: value for name, value in variables.items() if not name.startswith(SECRET_PREFIX)}


VariableName = Annotated[str, AfterValidator(_refuse_reserved_name)]
DynamicVariables = Annotated[dict[VariableName, Json], AfterValidator(_without_secrets)]


class Placeholders(Payload):
    dynamic_variable_placeholders: DynamicVariables = {}
