"""The whole OpenAPI document."""

from collections.abc import Iterable
from http import HTTPStatus
from importlib.metadata import version

from greenroom.api.contract.examples import example_of
from greenroom.api.contract.marks import JSON
from greenroom.api.contract.operations import HEADERS, header_refs, operation_of, path_of
from greenroom.api.contract.schemas import REF, Schemas, name_of, resolved
from greenroom.api.contract.shapes import WEBHOOK_EVENTS, Problem
from greenroom.api.problems import PROBLEM
from greenroom.api.routing import Declared
from greenroom.core.jsons import JsonObject, as_text

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A company's key, or a short-lived token."},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key", "description": "The same, in another header."},
    "eventsToken": {"type": "apiKey", "in": "query", "name": "token", "description": "From a run's `events_url`."},
    "operator": {"type": "http", "scheme": "bearer", "description": "`GREENROOM_OPERATOR_KEY`."},
}
_PROBLEMS = {
    401: ("unauthenticated", "The key is missing, unknown, revoked or expired."),
    402: ("out_of_budget", "The company's budget allows no more model calls."),
    403: ("forbidden", "The key may not do this."),
    404: ("not_found", "The company has no such object."),
    409: ("draft_changed", "The present state does not allow this."),
    412: ("draft_changed", "The draft or library test has changed since that `ETag`."),
    413: ("too_large", "The request is past a limit."),
    422: ("invalid_request", "The request has faults."),
    429: ("rate_limited", "The key has made too many requests."),
    500: ("internal_error", "Greenroom failed."),
    502: ("could_not_run", "A model or a server that the agent names failed."),
    503: ("unavailable", "This process cannot serve now."),
    504: ("could_not_run", "A model or a server that the agent names took too long."),
}
_PROBLEM_HEADERS = {401: ["WWW-Authenticate"], 429: ["Retry-After"], 503: ["Retry-After"]}


def _problem_example(status: int, code: str, detail: str) -> JsonObject:
    head = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return head | {"code": code, "detail": detail, "request_id": "request_1"}


def _problem(status: int, schema: JsonObject) -> JsonObject:
    code, detail = _PROBLEMS[status]
    content = {PROBLEM: {"schema": schema, "example": _problem_example(status, code, detail)}}
    return {"description": detail, "content": content} | header_refs(*_PROBLEM_HEADERS.get(status, ()))


def _webhook(name: str, schema: JsonObject) -> JsonObject:
    headers = ("webhook-id", "webhook-timestamp", "webhook-signature")
    return {
        "operationId": f"on_{name.replace('.', '_')}",
        "summary": f"The event `{name}`",
        "description": "It is signed as Standard Webhooks describes.",
        "security": [],
        "parameters": [
            {"name": each, "in": "header", "required": True, "schema": {"type": "string"}} for each in headers
        ],
        "requestBody": {"required": True, "content": {JSON: {"schema": schema}}},
        "responses": {"2XX": {"description": "It was received."}},
    }


def _name_optional(schema: JsonObject, defined: JsonObject) -> JsonObject:
    if "oneOf" in schema:
        return {"oneOf": [_name_optional(each, defined) for each in schema["oneOf"]]}
    name, entry = f"{name_of(schema)}AtPath", resolved(schema, defined)
    defined[name] = entry | {"title": name, "required": [each for each in entry["required"] if each != "name"]}
    return {"$ref": REF + name}


def _finish_inputs(operation: JsonObject, defined: JsonObject) -> None:
    for parameter in operation["parameters"]:
        # A parameter is left out, and is never null.
        schema = parameter["schema"]
        if len(choices := [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]) == 1:
            del schema["anyOf"]
            schema.update(choices[0])
    body = operation.get("requestBody", {})
    if body.pop("x-named-by-path", False):
        for media in body["content"].values():
            media["schema"] = _name_optional(media["schema"], defined)


def _add_examples(operation: JsonObject, defined: JsonObject, examples: JsonObject) -> None:
    for status, part in [("request", operation.get("requestBody", {})), *operation["responses"].items()]:
        for kind, media in part.get("content", {}).items():
            if resolved(media["schema"], defined).get("type") == "string":
                continue
            value, name = example_of(media["schema"], defined), name_of(media["schema"])
            if kind == PROBLEM:
                code = "tests_failed" if status == "422" else "could_not_run"
                value, name = value | _problem_example(int(status), code, "The run did not pass."), ""
            for event, data in media.get("x-events", {}).items():
                value, name = {"event": event, "data": as_text(example_of(data, defined))}, ""
            name = name or f"{operation['operationId']}_{status}"
            examples[name] = {"value": value}
            media["examples"] = {"example": {"$ref": f"#/components/examples/{name}"}}


def openapi_document(routes: Iterable[Declared]) -> JsonObject:
    schemas = Schemas()
    paths: dict[str, JsonObject] = {}
    for route in routes:
        paths.setdefault(path_of(route), {})[route.method.lower()] = operation_of(route, schemas)
    webhooks = {name: {"post": _webhook(name, schemas.of(event))} for name, event in WEBHOOK_EVENTS.items()}
    problem = schemas.of(Problem)
    defined = schemas.define()
    examples: JsonObject = {}
    for item in (*paths.values(), *webhooks.values()):
        for operation in item.values():
            _finish_inputs(operation, defined)
            _add_examples(operation, defined, examples)
    about = "Tests AI agents, and will not release one that fails."
    return {
        "openapi": "3.1.0",
        "info": {"title": "Greenroom", "version": version("greenroom"), "description": about},
        "paths": dict(sorted(paths.items())),
        "webhooks": webhooks,
        "components": {
            "securitySchemes": _SECURITY,
            "headers": {name: {"description": text, "schema": {"type": "string"}} for name, text in HEADERS.items()},
            "responses": {f"Problem{status}": _problem(status, problem) for status in _PROBLEMS},
            "schemas": dict(sorted(defined.items())),
            "examples": dict(sorted(examples.items())),
        },
    }
