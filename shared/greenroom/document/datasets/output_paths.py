"""Follows a path through an `output_schema` to see whether any output can have it. When unsure, it says yes."""

from collections.abc import Sequence

from greenroom.core.errors import did_you_mean
from greenroom.core.jsons import Json


def _allows(schema: Json, kind: str) -> bool:
    declared = schema.get("type", kind)
    kinds = [declared] if isinstance(declared, str) else declared
    return kind in kinds or (kind == "number" and "integer" in kinds)


def _is_plain(schema: Json) -> bool:
    return isinstance(schema, dict) and "$ref" not in schema


def why_path_is_impossible(schema: Json, steps: Sequence[str | int], kind: str | None) -> str | None:
    """Return why no output can have a value of the type `kind` at `steps`, or None if one might."""
    for step in steps:
        if not _is_plain(schema):
            return None
        if not _allows(schema, "array" if isinstance(step, int) else "object"):
            return f"`{step}` is looked up in a value whose type is `{schema['type']}`."
        if isinstance(step, int):
            schema = True if "prefixItems" in schema else schema.get("items")
            continue
        named = schema.get("properties", {})
        schema = named.get(step, True if "patternProperties" in schema else schema.get("additionalProperties"))
        if schema is False:
            return f"there is no property `{step}`.{did_you_mean(step, named)}"
    if kind and _is_plain(schema) and not _allows(schema, kind):
        return f"the value's type is `{schema['type']}`, not `{kind}`."
    return None
