"""A broken agent's made-up values fit the schemas that people write."""

import pytest

from greenroom.document.base.schema_examples import example_of
from greenroom.document.base.schemas import Schema


@pytest.mark.parametrize(
    "inner",
    [
        {"type": "string", "pattern": r"^[A-Z]{2}-\d{4}$"},
        {"type": "string", "pattern": r"^[a-z]+@[a-z]+\.com$"},
        {"type": "string", "minLength": 30},
        {"type": ["null", "string"], "maxLength": 2},
        {"type": "integer", "minimum": 11, "multipleOf": 5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "integer", "maximum": -3},
        {"type": "array", "minItems": 2, "uniqueItems": True, "items": {"enum": ["a", "b"]}},
        {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/node"}]},
        {"allOf": [{"$ref": "#/$defs/node"}, {"required": ["other"]}]},
    ],
)
def test_the_value_fits(inner):
    node = {"type": "object", "properties": {"id": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    schema = {"properties": {"x": inner}, "required": ["x"], "$defs": {"node": node | {"required": ["id"]}}}
    assert [Schema(schema).objections(example_of(schema, "example", variant)) for variant in range(3)] == [None] * 3


def test_a_schema_that_nothing_finite_fits_still_ends():
    schema = {"properties": {"x": {"type": "array", "minItems": 10**9, "items": {"$ref": "#"}}}, "required": ["x"]}
    assert len(str(example_of(schema, "example"))) < 200_000
