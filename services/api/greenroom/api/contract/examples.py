"""An example of any schema. It is made from the schema, with a likely value for each field that is known by name."""

from greenroom.api.contract.schemas import name_of, resolved
from greenroom.core.jsons import Json, JsonObject

_HASH = "9f2c" * 16
_TEST = {"name": "greets", "turns": [{"user": "Hi", "expect": {"reply_match": ["Hello"]}}]}
_CASE = {"name": "short", "variables": {"question": "Are you open today?"}}
_MODEL = {"name": "openai/gpt-5.4-mini", "credential": "OPENAI"}

_BY_TYPE: JsonObject = {
    "Document": {"model": _MODEL, "system_prompt": "Greet the customer.", "tests": [_TEST]},
    "Script": _TEST,
    "Case": _CASE,
    "Dataset": {"name": "questions", "cases": [_CASE]},
    "Evaluation": {"name": "answers", "path": "$.body.text", "type": "string", "operator": "exists"},
    "ModelSettings": _MODEL,
    "RunRequest": {"repeat": 3},
    "MessageRequest": {"contact": {"id": "customer-17"}, "text": "Hi"},
    "PlaygroundRequest": {"text": "Hi"},
    "CompletionRequest": {"model": "support", "messages": [{"role": "user", "content": "Hi"}]},
    "NewKey": {"name": "pipeline", "role": "ci"},
    "NewSecret": {"value": "the provider's key", "endpoint": "openai"},
    "TagRequest": {"release": "live"},
    "AttachRequest": {"test_ids": ["test_1"]},
    "BatchRequest": {"test_ids": ["test_1"]},
    "McpMessage": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
}
"""Those with rules between their fields, which no schema shows."""

_BY_FIELD = {
    **dict.fromkeys(("agent", "agentId", "name", "model"), "support"),
    **dict.fromkeys(("content_hash", "expected_content_hash"), _HASH),
    **dict.fromkeys(("by", "started_by", "created_by", "actor"), "pipeline"),
    "url": "https://example.com/greenroom",
    "test": "greets",
    "text": "Hello",
    "channel": "api",
    "openapi": "3.1.0",
}


def _text(schema: JsonObject, field: str) -> str:
    if schema.get("format") == "date-time":
        return "2027-01-08T18:30:00Z"
    return _BY_FIELD.get(field) or (f"{field.removesuffix('_id')}_1" if field.endswith("id") else field or "text")


def example_of(schema: JsonObject, defined: JsonObject, field: str = "") -> Json:
    if (name := name_of(schema).removesuffix("AtPath")) in _BY_TYPE:
        return _BY_TYPE[name]
    schema = resolved(schema, defined)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return None if {"type": "null"} in choices else example_of(choices[0], defined, field)
    match schema.get("type"):
        case "object":
            return {key: example_of(schema["properties"][key], defined, key) for key in schema.get("required", ())}
        case "array":
            return [example_of(each, defined, field) for each in schema.get("prefixItems") or [schema["items"]]]
        case "string":
            return _text(schema, field)
        case "integer" | "number":
            return max(schema.get("minimum", 1), 1)
        case "boolean":
            return False
    return None
