"""Reading what ElevenLabs' clients send. A field is translated, or only echoed, or refused by name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, ClassVar, NoReturn, TypeVar

from pydantic import AfterValidator, model_validator

from greenroom.core.errors import BadInput, Fault
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.reading import Parsed
from greenroom.core.redaction import HIDDEN
from greenroom.document.base.faults import validated
from greenroom.document.base.strict import Strict
from greenroom.document.base.templates import root_of

_SECRET = "secret__"


class Wire(Strict):
    echoed: ClassVar[str] = ""
    """The fields that cannot change a verdict, with spaces between them."""
    usual: ClassVar[JsonObject] = {}
    """Fields that Greenroom lacks, each with the one value that asks for nothing."""

    @model_validator(mode="before")
    @classmethod
    def _what_matters(cls, sent: Json) -> Json:
        if not isinstance(sent, dict):
            return sent
        echoed, known = cls.echoed.split(), cls.model_fields

        def matters(key: str, value: Json) -> bool:
            return key in known or (key not in echoed and bool(value) and value != cls.usual.get(key))

        return {key: value for key, value in sent.items() if value is not None and matters(key, value)}


W = TypeVar("W", bound=Wire)


def read(model: type[W], sent: Json) -> W:
    try:
        return validated(model, Parsed.of(sent))
    except BadInput as error:
        lacking = r"Greenroom does not support \1 here, and ignoring it could change a verdict."
        faults = (Fault(f.pointer, re.sub(r"^Unknown field (`.*?`)\..*", lacking, f.message)) for f in error.faults)
        raise BadInput(error.code, faults) from None


def _blanked(sent: Json, under: str = "") -> Json:
    """Secrets that nothing here uses are not kept: `secret__` variables, and the headers of a history's calls."""
    if isinstance(sent, list):
        return [_blanked(item) for item in sent]
    if not isinstance(sent, dict):
        return sent
    if under == "tool_details" and isinstance(sent.get("headers"), dict):
        return sent | {"headers": dict.fromkeys(sent["headers"], HIDDEN)}
    variables = under in ("dynamic_variables", "dynamic_variable_placeholders")
    return {key: HIDDEN if variables and key.startswith(_SECRET) else _blanked(item, key) for key, item in sent.items()}


def object_in(body: Parsed) -> JsonObject:
    if body.faults:
        raise BadInput("invalid_request", body.faults)
    if not isinstance(body.value, dict):
        refuse("", "Expected an object.")
    sent: JsonObject = _blanked(body.value)
    return sent


def refuse(pointer: str, message: str, code: str = "invalid_request") -> NoReturn:
    raise BadInput(code, [Fault(pointer, message)])


@contextmanager
def translated(what: str) -> Iterator[None]:
    """A fault in a translation points into nothing that the caller sent, so its place goes into its message."""
    try:
        yield
    except BadInput as error:
        faults = (Fault("", f"In {what} as Greenroom holds it, at `{f.pointer}`: {f.message}") for f in error.faults)
        raise BadInput(error.code, faults) from None


def at(sent: Json, *keys: str) -> Json:
    for key in keys:
        sent = sent.get(key) if isinstance(sent, dict) else None
    return sent


def overlaid(base: Json, patch: Json) -> Json:
    """What the patch leaves out stays. Arrays, a `workflow` and the variables are replaced whole."""
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    whole = ("workflow", "dynamic_variable_placeholders")
    return base | {key: value if key in whole else overlaid(base.get(key), value) for key, value in patch.items()}


def _variable(name: str) -> str:
    if root := root_of(name):
        raise ValueError(f"`{root}` has a meaning of its own in Greenroom's templates. Give the variable another name")
    return name


def _without_secrets(variables: JsonObject) -> JsonObject:
    return {name: value for name, value in variables.items() if not name.startswith(_SECRET)}


VariableName = Annotated[str, AfterValidator(_variable)]
DynamicVariables = Annotated[dict[VariableName, Json], AfterValidator(_without_secrets)]


class Placeholders(Wire):
    dynamic_variable_placeholders: DynamicVariables = {}
