"""One route as an OpenAPI operation, read from what `Routes` was told and from the endpoint's annotations."""

import inspect
from collections.abc import Iterator
from http import HTTPStatus
from typing import Annotated, Any, get_args, get_origin

from fastapi import Response, params
from fastapi.dependencies.utils import get_dependant, get_flat_params
from starlette.routing import compile_path

from greenroom.api.contract.marks import Fails, Gives, Takes
from greenroom.api.contract.schemas import Schemas
from greenroom.api.inputs import BodyOf, RawBody
from greenroom.api.routing import Declared
from greenroom.core.jsons import JsonObject
from greenroom.operations.base.access import SCOPE_OF
from greenroom.operations.results.run_events import follow_run

HEADERS = {
    "ETag": "The draft's content hash, or a library test's version, for `If-Match`.",
    "Retry-After": "Seconds to wait before trying again.",
    "Idempotent-Replayed": "`true` where this is the kept answer to an earlier request with this `Idempotency-Key`.",
    "Content-Disposition": "A name for the file.",
    "WWW-Authenticate": "`Bearer`.",
}
_PARAMETERS = {
    "Idempotency-Key": "A retry with the same key and body gets the first answer, and nothing is done twice.",
    "If-Match": "The `ETag` that was last read. If it has changed since, the answer is 412.",
    "agent": "The agent's name.",
    "limit": "The most items in the page.",
    "cursor": "The `next_cursor` of the page before.",
}
_SUMMARIES = {
    "validate": "Validate a draft",
    "diff": "Compare two versions of an agent",
    "diff_document": "Compare an unsaved document with a version of an agent",
    "play": "Chat with a draft in the sandbox",
    "publish": "Publish the draft",
    "redeliver": "Send a delivery again",
    "run_check": "Test a document, and answer 200 only for a pass",
    "get_me": "Describe the calling key",
    "serve_mcp": "Answer an MCP message",
    "get_openapi": "Get this document",
}
"""Where the id makes a poor one."""


class Untyped(TypeError):
    def __init__(self, route: Declared, advice: str) -> None:
        super().__init__(f"{route.method} {route.path} is not typed. {advice} See docs/openapi.md.")


def _parts(annotation: Any) -> tuple[Any, ...]:
    """The type, and then its marks."""
    return get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)


def _parameter(name: str, place: str, schema: JsonObject, required: bool, about: str | None = None) -> JsonObject:
    about = about or _PARAMETERS.get(name)
    return {"name": name, "in": place, "required": required, "schema": schema} | (
        {"description": about} if about else {}
    )


def _parameters(route: Declared, schemas: Schemas) -> Iterator[JsonObject]:
    for field in get_flat_params(get_dependant(path=route.path, call=route.endpoint)):
        info = field.field_info
        assert isinstance(info, params.Param)
        place = info.in_.value
        name = field.alias.replace("_", "-").title() if place == "header" else field.alias
        shape = Annotated[(info.annotation, *info.metadata)] if info.metadata else info.annotation
        schema = schemas.of(shape)
        if not info.is_required() and info.default is not None:
            schema["default"] = info.default
        yield _parameter(name, place, schema, info.is_required(), info.description)
    if route.replayed:
        yield _parameter("Idempotency-Key", "header", {"type": "string", "minLength": 1, "maxLength": 255}, False)


def _takes(route: Declared) -> Takes | None:
    for parameter in inspect.signature(route.endpoint).parameters.values():
        for mark in reversed(_parts(parameter.annotation)):
            if isinstance(mark, Takes):
                return mark
            if isinstance(mark, params.Depends) and isinstance(mark.dependency, BodyOf):
                return Takes(mark.dependency.model)
            if mark is _parts(RawBody)[1]:
                raise Untyped(route, f"Annotate `{parameter.name}` as `Annotated[RawBody, Takes(...)]`.")
    return None


def _gives(route: Declared) -> list[Gives]:
    shape, *marks = _parts(inspect.signature(route.endpoint).return_annotation)
    if given := [mark for mark in marks if isinstance(mark, Gives)]:
        return given
    loose = (get_origin(shape) or shape) in (dict, list, Any, object, inspect.Signature.empty)
    if loose or (inspect.isclass(shape) and issubclass(shape, Response)):
        raise Untyped(route, "Return a dataclass, or annotate the answer as `Annotated[Response, Gives(...)]`.")
    return [Gives(shape)]


def _problem_statuses(route: Declared, headers: set[str]) -> set[int]:
    statuses = {422, 500}
    if route.access != "anyone":
        statuses |= {401, 403, 404, 429, 503}
    if route.method != "GET":
        statuses |= {409, 413}
    if "If-Match" in headers:
        statuses.add(412)
    marks = _parts(inspect.signature(route.endpoint).return_annotation)
    return statuses.union(*(mark.statuses for mark in marks if isinstance(mark, Fails)))


def header_refs(*names: str) -> JsonObject:
    return {"headers": {name: {"$ref": f"#/components/headers/{name}"} for name in names}} if names else {}


def _responses(route: Declared, headers: set[str], schemas: Schemas) -> JsonObject:
    responses: dict[int, JsonObject] = {}
    for gives in _gives(route):
        status = gives.status or route.status
        response = responses.setdefault(status, {"description": HTTPStatus(status).phrase})
        if names := (*gives.headers, *(["Idempotent-Replayed"] if route.replayed else [])):
            response.setdefault("headers", {}).update(header_refs(*names)["headers"])
        if gives.shape is not None:
            media = response.setdefault("content", {})[gives.media] = {"schema": schemas.of(gives.shape)}
            if gives.events:
                media["x-events"] = {name: schemas.of(shape) for name, shape in gives.events.items()}
    for status in _problem_statuses(route, headers):
        responses.setdefault(status, {"$ref": f"#/components/responses/Problem{status}"})
    return {str(status): responses[status] for status in sorted(responses)}


def _access(route: Declared) -> tuple[str, str, list[JsonObject]]:
    if route.access == "anyone":
        return "anyone", "It needs no key.", []
    if route.access == "operator":
        return "operator", "It needs the operator's key.", [{"operator": []}]
    if route.access == "any key":
        return "any key", "Any working key may call it.", [{"bearer": []}, {"apiKey": []}]
    scope = SCOPE_OF[route.access]
    schemes = ["bearer", "apiKey", *(["eventsToken"] if route.access is follow_run else [])]
    return scope, f"It needs the scope `{scope}`.", [{scheme: [scope]} for scheme in schemes]


def path_of(route: Declared) -> str:
    return compile_path(route.path)[1]


def operation_of(route: Declared, schemas: Schemas) -> JsonObject:
    name = route.endpoint.__name__
    scope, needs, security = _access(route)
    parameters = list(_parameters(route, schemas))
    operation: JsonObject = {
        "operationId": name,
        "summary": _SUMMARIES.get(name) or name.replace("_", " ").capitalize(),
        "description": "\n\n".join(filter(None, [inspect.getdoc(route.endpoint), needs])),
        "tags": [route.tag],
        "x-scope": scope,
        "security": security,
        "parameters": parameters,
    }
    if takes := _takes(route):
        schema = schemas.of(takes.shape)
        body = {"required": True, "content": {media: {"schema": schema} for media in takes.media}}
        operation["requestBody"] = body | ({"x-named-by-path": True} if takes.named_by_path else {})
    return operation | {"responses": _responses(route, {each["name"] for each in parameters}, schemas)}
