"""Python types as JSON Schema. They are converted together, so that each is defined once."""

import re
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from greenroom.api.contract import shapes
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.document.document import Document

REF = "#/components/schemas/"
_RENAMED = {"greenroom__document__agent__tools__Tool": "Tool", "greenroom__api__chat__request__Tool": "CompletionTool"}


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A dataclass is an answer, and is written whole."""
        return field["type"] == "dataclass-field" or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        made = super().dataclass_schema(schema)
        for field in made["properties"].values():
            field.pop("default", None)
        return made


class _WithoutDefaults(_Generator):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Client generators take a field that has a default for one that must be sent."""
        return self.generate_inner(schema["schema"])


def _plain(name: str) -> str:
    """`Page_Run_` is `RunPage`. Where two classes share a name, each is led by its module's."""
    name = _RENAMED.get(name, name)
    name = re.sub(r"greenroom__(?:[a-z_]+__)*?([a-z]+(?:_[a-z]+)*)__(?=[A-Z])", lambda m: m[1].title(), name)
    return re.sub(r"^Page_(.+)_$", r"\1Page", name).replace("_", "")


class Schemas:
    def __init__(self) -> None:
        self._asked: list[tuple[object, JsonObject]] = []

    def of(self, shape: object) -> JsonObject:
        """It stays empty until `define` fills it."""
        schema: JsonObject = {}
        self._asked.append((getattr(shapes, shape) if isinstance(shape, str) else shape, schema))
        return schema

    def define(self) -> JsonObject:
        """The definitions that the schemas refer to, by name."""
        refined = [
            (self.of(owner), name, self.of(shape))
            for owner, own in shapes.FIELDS.items()
            for name, shape in own.items()
        ]
        together: Any = tuple.__class_getitem__(tuple(shape for shape, _ in self._asked))
        adapter = TypeAdapter(together, config=ConfigDict(use_attribute_docstrings=True))
        text = dumps(adapter.json_schema(ref_template=REF + "{model}", schema_generator=_WithoutDefaults)).decode()
        made = loads(re.sub(rf'(?<={REF})[^"]+', lambda name: _plain(name[0]), text))
        defined = {_plain(name): schema | {"title": _plain(name)} for name, schema in made["$defs"].items()}
        if len(defined) < len(made["$defs"]):
            raise TypeError("Two types would have one name in the contract. Rename one.")
        for (_, schema), filled in zip(self._asked, made["prefixItems"], strict=True):
            schema.update(filled)
        for owner, name, schema in refined:
            properties = resolved(owner, defined)["properties"]
            properties[name] = schema | {key: text for key, text in properties[name].items() if key == "description"}
        return defined


def name_of(schema: JsonObject) -> str:
    """Empty for a schema that is written in place."""
    return str(schema.get("$ref", "")).removeprefix(REF)


def resolved(schema: JsonObject, defined: JsonObject) -> JsonObject:
    found: JsonObject = defined[name_of(schema)] if "$ref" in schema else schema
    return found


def agent_schema() -> JsonObject:
    about = {"title": "Greenroom agent", "description": "An agent, with its tests, evaluations and datasets."}
    return {"$schema": _Generator.schema_dialect} | Document.model_json_schema(schema_generator=_Generator) | about
