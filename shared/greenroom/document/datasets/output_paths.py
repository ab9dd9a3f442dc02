"""Follows a path through a schema to see whether any value can have it. When unsure, it says yes."""

from collections.abc import Sequence

from greenroom.core.errors import did_you_mean
from greenroom.core.json_values import value_at
from greenroom.core.jsons import Json, JsonObject

_EXTENDS = frozenset({"anyOf", "oneOf", "allOf", "patternProperties", "if", "dependentSchemas"})


def _allows(schema: Json, kind: str) -> bool:
    declared = schema.get("type", kind)
    kinds = [declared] if isinstance(declared, str) else declared
    return kind in kinds or (kind == "number" and "integer" in kinds)


def _is_plain(schema: Json) -> bool:
    return isinstance(schema, dict) and "$ref" not in schema


def schema_at(schema: Json, steps: Sequence[str | int]) -> JsonObject:
    """Return the schema of the value at `steps`, or an empty one if that is not known."""
    root = schema
    for step in steps:
        schema = _followed(schema, root)
        if isinstance(step, str):
            schema = schema.get("properties", {}).get(step)
        else:
            schema = None if "prefixItems" in schema else schema.get("items")
    return _followed(schema, root)


def _followed(schema: Json, root: Json) -> JsonObject:
    if isinstance(schema, dict) and str(schema.get("$ref")).startswith("#/"):
        schema = value_at(root, schema["$ref"][2:].replace("/", "."))
    return schema if _is_plain(schema) else {}


def why_name_is_undeclared(schema: Json, steps: Sequence[str | int]) -> str | None:
    """Return why a name in `steps` seems mistyped: its object lists other properties, and invites no more."""
    for n, step in enumerate(steps):
        parent = schema_at(schema, steps[:n])
        is_open = parent.get("additionalProperties", False) is not False or not _EXTENDS.isdisjoint(parent)
        named = parent.get("properties", {})
        # A dotted path is split at every dot, also at one that is a part of a name.
        if (
            isinstance(step, str)
            and named
            and not is_open
            and not any(step in (name, name.partition(".")[0]) for name in named)
        ):
            return f"there is no property `{step}`.{did_you_mean(step, named)}"
    return None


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
