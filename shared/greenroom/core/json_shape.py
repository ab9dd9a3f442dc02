"""`JsonShape` tells the OpenAPI document the shape of JSON that the code passes on just as it was written."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ConfigDict, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema

from greenroom.core.jsons import JsonObject


@dataclass(frozen=True, eq=False)
class JsonShape:
    """An annotation that gives a value the JSON Schema of another type: `Annotated[JsonObject, JsonShape(Test)]`.

    It changes no validation, and costs nothing until a schema is asked for.
    """

    shape: Any

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> JsonObject:
        schema: JsonObject = handler(_list_schema(self.shape))["items"]
        return schema


@cache
def _list_schema(shape: Any) -> Any:
    """Return the core schema of a list of `shape`, since Pydantic takes no config for a bare dataclass."""
    adapter = TypeAdapter(list[shape], config=ConfigDict(use_attribute_docstrings=True))
    return _require_dataclass_fields(adapter.core_schema)


def _require_dataclass_fields(schema: Any) -> Any:
    """Copy a core schema without the defaults of dataclass fields, since `dumps` writes every field."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_require_dataclass_fields, schema))
    if type(schema) is not dict:
        return schema
    if schema.get("type") == "dataclass-field" and schema["schema"]["type"] == "default":
        schema = schema | {"schema": schema["schema"]["schema"]}
    return {key: _require_dataclass_fields(each) for key, each in schema.items()}
