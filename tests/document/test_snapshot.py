"""A snapshot's hash follows its content and ignores its layout."""

import json
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from greenroom.core.errors import BadInput
from greenroom.core.parsing import read_json
from greenroom.document.agent.headers import with_values
from greenroom.document.snapshots.snapshot import take_snapshot

FULL = json.loads((Path(__file__).parents[1] / "stored/format_1.json").read_bytes())


def hash_of(document, key=b"key", **layout):
    return take_snapshot(read_json(json.dumps(document, **layout).encode()), key)[0].content_hash


def shuffled(value, random, keep_order=False):
    if isinstance(value, dict):
        keys = list(value) if keep_order else random.sample(list(value), len(value))
        return {key: shuffled(value[key], random, key == "properties") for key in keys}
    return [shuffled(item, random) for item in value] if isinstance(value, list) else value


def leaves(value, place=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


@given(st.randoms(use_true_random=True), st.sampled_from([None, 2, "\t"]))
def test_layout_and_key_order_leave_the_hash_alone(random, indent):
    assert hash_of(shuffled(FULL, random), indent=indent) == hash_of(FULL)


def test_the_order_of_a_schemas_properties_changes_the_hash():
    orders = [{"a": {}, "b": {}}, {"b": {}, "a": {}}]
    schemas = [{"properties": each} for order in orders for each in (order, {"x": {"items": {"properties": order}}})]
    places = [("tools", 0, "parameters"), ("mcp_servers", 0, "tools", 0, "parameters")]
    assert len({hash_of(with_values(FULL, [(place, schema)])) for place in places for schema in schemas}) == 8


def test_every_value_and_the_digest_key_count():
    hashes = [hash_of(FULL), hash_of(FULL, b"other"), hash_of(with_values(FULL, [(("variables", "odd", 0), 1.0)]))]
    for place, value in leaves(FULL):
        other = value + "x" if isinstance(value, str) else value // 2 if type(value) is int else not value
        with suppress(BadInput):
            hashes.append(hash_of(with_values(FULL, [(place, other)])))
    assert len(set(hashes)) == len(hashes) > 40
