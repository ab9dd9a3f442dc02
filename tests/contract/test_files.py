"""The files of openapi/ are those that the code gives, and say all that a client needs."""

import json
from pathlib import Path
from typing import Annotated, get_args

import jsonschema_rs
import pytest
import schemathesis
from fastapi import Response

from greenroom.api.contract.document import openapi_document
from greenroom.api.contract.files import contract_files
from greenroom.api.contract.shapes import WEBHOOK_EVENTS
from greenroom.api.inputs import BodyOf, IfMatch, RawBody, body
from greenroom.api.routing import Routes, all_routes
from greenroom.core.errors import BadInput
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.document.document import read_document
from greenroom.operations.base.events import EventType
from greenroom.operations.results import retention
from greenroom.operations.results.run_results import Run

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(path for depth in ("*.json", "[!.]*/*.json") for path in (ROOT / "examples").glob(depth))
MODEL = {"name": "openai/gpt-5-mini", "credential": "OPENAI"}


@pytest.fixture(scope="module")
def contract():
    return json.loads(contract_files()["openapi.json"])


@pytest.fixture(scope="module")
def agent_schema():
    return jsonschema_rs.validator_for(json.loads(contract_files()["agent.schema.json"]))


def operations(contract):
    return [each for item in (*contract["paths"].values(), *contract["webhooks"].values()) for each in item.values()]


def followed(contract, part):
    return contract["components"][part["$ref"].split("/")[2]][part["$ref"].split("/")[3]] if "$ref" in part else part


def example_in(contract, media):
    return media["example"] if "example" in media else followed(contract, media["examples"]["example"])["value"]


@pytest.mark.parametrize("name", ["openapi.json", "agent.schema.json"])
def test_the_committed_file_is_what_the_code_gives(name):
    same = (ROOT / "openapi" / name).read_bytes() == contract_files()[name]
    assert same, f"openapi/{name} has drifted from the code. Run `make openapi`, and commit the result."


def test_it_is_valid_openapi_with_one_id_for_each_operation(contract):
    schemathesis.openapi.from_dict(contract).validate()
    ids = [each["operationId"] for each in operations(contract)]
    assert sorted(ids) == sorted(set(ids))


def test_each_event_has_a_payload():
    assert set(WEBHOOK_EVENTS) == {*get_args(EventType), "ping"}


def test_each_json_body_has_an_example_that_fits_its_schema(contract):
    pairs = {
        json.dumps(pair := (media["schema"], example_in(contract, media))): pair
        for operation in operations(contract)
        for part in (operation.get("requestBody", {}), *operation["responses"].values())
        for kind, media in followed(contract, part).get("content", {}).items()
        if kind.endswith("json")
    }
    schemas, examples = zip(*pairs.values(), strict=True)
    validator = jsonschema_rs.Draft202012Validator({"prefixItems": schemas, "components": contract["components"]})
    assert [error.message for error in validator.iter_errors(examples)] == []


def test_the_examples_of_requests_keep_the_rules_that_no_schema_shows(contract):
    examples = {name: each["value"] for name, each in contract["components"]["examples"].items()}
    read_document(Parsed(examples["Document"]))
    annotations = [
        each for routes in all_routes() for one in routes.declared for each in one.endpoint.__annotations__.values()
    ]
    readers = [getattr(mark, "dependency", None) for each in annotations for mark in get_args(each)]
    models = {reader.model for reader in readers if isinstance(reader, BodyOf)}
    assert models
    for model in models:
        model.model_validate(examples[model.__name__])


def test_a_new_route_is_described_by_its_signature_alone():
    route = Routes("runs")

    @route("POST /v1/shelves/{shelf:path}", retention.set_kept, 201)
    async def shelve_run(
        shelf: str, new: Annotated[retention.Keeping, body(retention.Keeping)], tag: IfMatch
    ) -> Run: ...

    operation = openapi_document(route.declared)["paths"]["/v1/shelves/{shelf}"]["post"]
    assert (operation["summary"], operation["x-scope"]) == ("Shelve run", "data:write")
    assert [each["name"] for each in operation["parameters"]] == ["shelf", "If-Match", "Idempotency-Key"]
    assert operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/Keeping")
    assert operation["responses"]["201"]["content"]["application/json"]["schema"]["$ref"].endswith("/Run")
    assert {"401", "403", "412", "422", "429"} <= operation["responses"].keys()


async def bare_response() -> Response: ...
async def any_json() -> JsonObject: ...
async def any_body(document: RawBody) -> Run: ...


@pytest.mark.parametrize("endpoint", [bare_response, any_json, any_body])
def test_an_untyped_route_is_refused(endpoint):
    route = Routes("runs")
    route("PUT /v1/shelf", "any key")(endpoint)
    with pytest.raises(TypeError, match="PUT /v1/shelf is not typed"):
        openapi_document(route.declared)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_agent_schema_accepts_each_example(agent_schema, path):
    agent_schema.validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    "fields",
    [
        {"$schema": "agent.schema.json"},
        {"model": MODEL | {"params": {"stop": "END"}}},
        {"guardrails": {"input": [{"name": "mail", "preset": "EMAIL", "action": "mask"}]}},
        {"tests": [{"name": "a", "turns": [{"user": "Hi", "expect": {"tools_required": ["pause"]}}]}]},
    ],
)
def test_the_agent_schema_accepts_the_short_forms_that_saving_does(agent_schema, fields):
    read_document(Parsed({"model": MODEL} | fields))
    agent_schema.validate({"model": MODEL} | fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"sytem_prompt": "Hi"},
        {"model": MODEL | {"temperature": 0}},
        {"tools": [{"name": "a", "step": []}]},
        {"tests": [{"name": "a", "turns": [{"user": "Hi", "expect": {"reply_matches": ["Hello"]}}]}]},
    ],
)
def test_the_agent_schema_refuses_unknown_fields_as_saving_does(agent_schema, fields):
    with pytest.raises(BadInput):
        read_document(Parsed({"model": MODEL} | fields))
    assert not agent_schema.is_valid({"model": MODEL} | fields)
