"""Compiles users' JSON Schemas, checks values against them, and finds which paths they allow."""

from itertools import islice
from typing import Annotated

import jsonschema_rs
from pydantic import AfterValidator

from greenroom.core.errors import did_you_mean
from greenroom.core.jsons import Json, JsonObject, dumps

# A schema's `pattern` runs on the model's text with no timeout, so its backtracking is bounded instead.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_COMBINERS = ("anyOf", "oneOf", "allOf", "$ref", "patternProperties", "if", "prefixItems", "dependentSchemas")


def _without_surrogates(value: Json) -> Json:
    """Replace each half of a surrogate pair in the value, since the validator reads only UTF-8."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    return [_without_surrogates(item) for item in value] if isinstance(value, list) else value


class Schema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises ValueError if the schema is invalid, or refers to anything outside itself."""
        try:
            self._validator = jsonschema_rs.validator_for(
                _without_surrogates(schema), offline=True, pattern_options=_PATTERNS
            )
        except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
            place = "/".join(map(str, getattr(error, "instance_path", ())))
            raise ValueError(f"Not a valid JSON Schema{place and f' at `{place}`'}: {error.message}") from None

    def objections(self, value: Json) -> str | None:
        """Return why the value does not fit, or None if it does."""
        errors = list(islice(self._validator.iter_errors(_without_surrogates(value)), 5))
        places = [".".join(map(str, error.instance_path)) for error in errors]
        return "; ".join(f"{at and f'{at}: '}{error.message}" for at, error in zip(places, errors, strict=True)) or None


def _object_schema(schema: JsonObject) -> JsonObject:
    Schema(schema)
    if schema.get("type", "object") != "object":
        raise ValueError(f'Its `type` must be "object", not {dumps(schema["type"]).decode()[:80]}')
    return schema


ObjectSchema = Annotated[JsonObject, AfterValidator(_object_schema)]


def why_path_is_invalid(schema: Json, path: str) -> str | None:
    """Return why no value that fits the schema can have this dotted path, or None if one might."""
    if not isinstance(schema, dict) or any(key in schema for key in _COMBINERS):
        return None
    head, dot, rest = path.partition(".")
    if schema.get("type") == "array":
        if not head.isdecimal():
            return f"`{head}` follows an array, so it must be an index."
        return why_path_is_invalid(schema.get("items"), rest) if dot else None
    if schema.get("type") in ("string", "number", "integer", "boolean"):
        return f"A {schema['type']} has no `{head}`."
    properties = schema.get("properties")
    if not isinstance(properties, dict) or path in properties or schema.get("additionalProperties", False) is not False:
        return None
    objections = [
        why_path_is_invalid(inner, path.removeprefix(f"{name}."))
        for name, inner in properties.items()
        if path.startswith(f"{name}.")
    ]
    if objections:
        return objections[0] if all(objections) else None
    return f"There is no argument `{head}`.{did_you_mean(head, properties)}"


def with_order_fixed(schema: Json) -> Json:
    """Write each `properties` object as a list of pairs, so that sorting keys for a hash cannot hide their order."""
    if isinstance(schema, list):
        return [with_order_fixed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {"in order": [[name, with_order_fixed(inner)] for name, inner in value.items()]}
        if key == "properties" and isinstance(value, dict)
        else with_order_fixed(value)
        for key, value in schema.items()
    }
