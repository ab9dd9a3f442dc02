"""This module translates an ElevenLabs tool into one of a document's tools.

A webhook tool becomes a tool with one HTTP step. A client tool has no steps, so the caller runs it.
"""

import re
from dataclasses import dataclass
from typing import Literal

from greenroom.core.errors import pointer_to
from greenroom.core.json_values import strings_in
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.origins import origin_of
from greenroom.document.agent.actions import HTTP
from greenroom.document.agent.tools import ToolName
from greenroom.document.base.strict import Label
from greenroom.document.base.templates import paths_in
from greenroom.operations.elevenlabs.translation.parameter_rules import (
    ToolMock,
    ToolTarget,
    translate_mocks,
)
from greenroom.operations.elevenlabs.translation.parsing import (
    Payload,
    Placeholders,
    VariableName,
    parse_payload,
    refuse,
)

_PATH_PARAMETER = re.compile(r"(?<!\{)\{([^{}]+)\}(?!\})")


class Property(Payload):
    """One of a tool's parameters. Its value comes from the model, a dynamic variable or a constant."""

    ignored_fields = "property_kind"
    type: str | list[str] = "object"
    description: str = ""
    enum: list[Json] = []
    required: list[str] = []
    properties: dict[str, "Property"] = {}
    items: "Property | None" = None
    dynamic_variable: VariableName = ""
    constant_value: Json = ""
    is_omitted: bool = False

    @property
    def is_filled_by_model(self) -> bool:
        return not (self.dynamic_variable or self.constant_value != "" or self.is_omitted)

    @property
    def has_preset_values(self) -> bool:
        """Whether the model does not fill in some property or item inside this one."""
        inner = [*self.properties.values(), *([self.items] if self.items else [])]
        return any(not each.is_filled_by_model or each.has_preset_values for each in inner)

    def schema_for_model(self) -> JsonObject:
        """Return the JSON Schema of what the model fills in."""
        own = {name: each.schema_for_model() for name, each in self.properties.items() if each.is_filled_by_model}
        schema = {
            "type": self.type,
            "description": self.description,
            "enum": self.enum,
            "items": self.items and self.items.schema_for_model(),
            "required": [name for name in self.required if name in own],
        }
        return {key: each for key, each in schema.items() if each} | (
            {"properties": own} if self.type == "object" else {}
        )

    def template(self, path: str, pointer: str) -> Json:
        """Return the template that gives this property's value in a request. `path` names the model's argument."""
        if self.dynamic_variable:
            return f"{{{{ {self.dynamic_variable} }}}}"
        if self.constant_value != "":
            if any(paths_in(text) for _, text in strings_in(self.constant_value)):
                refuse(f"{pointer}/constant_value", "A constant cannot hold `{{ }}`. Use `dynamic_variable`.")
            return self.constant_value
        if self.items and self.has_preset_values:
            refuse(f"{pointer}/items", "An array's items cannot hold a `constant_value` or a `dynamic_variable`.")
        return self.property_templates(path, pointer) if self.has_preset_values else f"{{{{ {path} }}}}"

    def property_templates(self, path: str, pointer: str) -> JsonObject:
        sent = {name: each for name, each in self.properties.items() if not each.is_omitted}
        return {n: each.template(f"{path}.{n}", pointer + pointer_to("properties", n)) for n, each in sent.items()}


class Reference(Payload):
    secret_id: Label | None = None
    """The name of one of the company's secrets."""
    variable_name: VariableName | None = None


class ApiSchema(Payload):
    ignored_fields = "response_body_schema"
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    request_headers: dict[str, str | Reference] = {}
    path_params_schema: dict[str, Property] = {}
    query_params_schema: Property = Property()
    request_body_schema: Property | None = None
    content_type: Literal["application/json", "application/x-www-form-urlencoded"] = "application/json"


class AnyTool(Payload):
    ignored_fields = (
        "response_timeout_secs disable_interruptions interruption_mode force_pre_tool_speech pre_tool_speech "
        "tool_call_sound tool_call_sound_behavior expects_response"
    )
    neutral_values = {"tool_error_handling_mode": "auto", "execution_mode": "immediate"}
    name: ToolName
    description: str = ""


class ToolConfig(AnyTool):
    type: Literal["webhook", "client"] = "webhook"
    parameters: Property = Property()
    api_schema: ApiSchema | None = None
    dynamic_variables: Placeholders = Placeholders()


class SentTool(Payload):
    tool_config: ToolConfig
    response_mocks: list[ToolMock] = []


@dataclass(frozen=True, slots=True)
class TranslatedTool:
    tool: JsonObject
    variables: JsonObject
    target: ToolTarget


def _header_template(value: str | Reference, pointer: str) -> str:
    if isinstance(value, str):
        return value
    if not (value.secret_id or value.variable_name):
        refuse(pointer, "Give a string, a `secret_id` or a `variable_name`.")
    return f"{{{{ {f'secrets.{value.secret_id}' if value.secret_id else value.variable_name} }}}}"


def _url_template(api: ApiSchema, pointer: str) -> str:
    def fill(slot: re.Match[str]) -> str:
        if (declared := api.path_params_schema.get(slot[1])) is None:
            refuse(f"{pointer}/url", f"`path_params_schema` has no `{slot[1]}`.")
        return str(declared.template(f"args.{slot[1]}", pointer + pointer_to("path_params_schema", slot[1])))

    host = "/".join(api.url.split("/")[:3])
    if "{" in host or "@" in host:
        refuse(f"{pointer}/url", "Write the host out, with no placeholder and no password.")
    try:
        origin_of(host)
    except ValueError as error:
        refuse(f"{pointer}/url", f"{error}.")
    return _PATH_PARAMETER.sub(fill, api.url)


def _translate_webhook(api: ApiSchema, pointer: str) -> tuple[Property, JsonObject]:
    """Return the arguments of the path, the query and the body as one object, and the request built from them."""
    query, body = api.query_params_schema, api.request_body_schema
    in_path = Property(properties=api.path_params_schema, required=list(api.path_params_schema))
    arguments: dict[str, Property] = {}
    required: list[str] = []
    for part in (in_path, query, body or Property()):
        own = {name: each for name, each in part.properties.items() if each.is_filled_by_model}
        if shared := own.keys() & arguments.keys():
            refuse(pointer, f"`{min(shared)}` is in more than one of the path, the query and the body. Rename one.")
        arguments |= own
        required += [name for name in part.required if name in own]
    request: JsonObject = {"method": api.method, "url": _url_template(api, pointer), "omit_absent": True}
    if headers := api.request_headers:
        request["headers"] = {
            n: _header_template(v, pointer + pointer_to("request_headers", n)) for n, v in headers.items()
        }
    if query.properties:
        request["query"] = query.property_templates("args", f"{pointer}/query_params_schema")
    if body:
        whole = arguments.keys() == body.properties.keys() or not body.is_filled_by_model
        built = (body.template if whole else body.property_templates)("args", f"{pointer}/request_body_schema")
        request["body" if api.content_type == "application/json" else "form"] = built
    return Property(properties=arguments, required=required, description=body.description if body else ""), request


def translate_tool_config(config: ToolConfig, pointer: str, shared_mocks: list[ToolMock]) -> TranslatedTool:
    arguments, steps = config.parameters, []
    if (config.type == "webhook") != bool(config.api_schema):
        refuse(f"{pointer}/api_schema", "A webhook tool needs `api_schema`, and a client tool has none.")
    if config.api_schema:
        if arguments.properties:
            refuse(f"{pointer}/parameters", "A webhook tool's parameters go in `api_schema`.")
        arguments, request = _translate_webhook(config.api_schema, f"{pointer}/api_schema")
        steps = [{"id": "request", "action": HTTP, "input": request}]
    parameters = arguments.schema_for_model()
    tool = {"name": config.name, "description": config.description, "parameters": parameters}
    mocks = translate_mocks(shared_mocks, ToolTarget(config.name, parameters), "/response_mocks")
    return TranslatedTool(
        tool=tool | ({"steps": steps, "result": "{{ steps.request.data }}"} if steps else {}),
        variables=config.dynamic_variables.dynamic_variable_placeholders,
        target=ToolTarget(config.name, parameters, shared_mocks=mocks),
    )


def translate_tool(sent: JsonObject) -> TranslatedTool:
    typed = parse_payload(SentTool, sent)
    return translate_tool_config(typed.tool_config, "/tool_config", typed.response_mocks)
