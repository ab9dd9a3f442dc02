"""Decides which JSON Schemas a provider's structured output can enforce, and asks for the others in the prompt."""

from collections.abc import Iterator
from dataclasses import replace

from greenroom.core.jsons import Json, JsonObject, as_text
from greenroom.core.messages import SystemMessage
from greenroom.runtime.model import ModelRequest

IN_WORDS = "Give your final answer as JSON alone, which must fit this JSON Schema:\n"

_STRICT_KEYWORDS = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "enum",
    "const",
    "$ref",
    "$defs",
    "title",
    "description",
    "pattern",
    "minItems",
    "maxItems",
    "multipleOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
}


def named_format(schema: JsonObject) -> JsonObject:
    """Return the schema as both of OpenAI's APIs take it. It is never rewritten to make it strict."""
    strict = schema.get("type") == "object" and all(map(_is_strict, _parts(schema)))
    return {"name": "answer", "strict": strict, "schema": schema}


def has_free_keys(schema: JsonObject) -> bool:
    """Return whether the schema allows keys that it does not name, which closing its objects would forbid."""
    return any(
        part.get("additionalProperties", "properties" not in part) is not False or "patternProperties" in part
        for part in _parts(schema)
        if _is_object(part)
    )


def in_words(request: ModelRequest) -> ModelRequest:
    """Return the request with its schema at the end of the system prompt instead."""
    words, messages = IN_WORDS + as_text(request.response_schema), list(request.messages)
    if messages and isinstance(messages[0], SystemMessage):
        words = f"{messages.pop(0).text}\n\n{words}"
    return replace(request, messages=[SystemMessage(words), *messages], response_schema=None)


def _parts(schema: Json) -> Iterator[Json]:
    yield schema
    if isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
                inner = list(value.values())
            elif keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
                inner = value if isinstance(value, list) else [value]
            else:
                continue
            for each in inner:
                yield from _parts(each)


def _is_of(part: JsonObject, kind: str) -> bool:
    types = part.get("type")
    return kind in types if isinstance(types, list) else types == kind


def _is_object(part: Json) -> bool:
    return isinstance(part, dict) and ("properties" in part or _is_of(part, "object"))


def _is_strict(part: Json) -> bool:
    if not isinstance(part, dict) or part.keys() - _STRICT_KEYWORDS or not part.keys() & {"type", "anyOf", "$ref"}:
        return False
    if _is_object(part):
        all_required = set(part.get("required", ())) == set(part.get("properties", ()))
        return all_required and part.get("additionalProperties") is False
    return isinstance(part.get("items"), dict) or not _is_of(part, "array")
