"""Paths select values in JSON, and values are compared as JSON."""

from greenroom.core.json_values import ABSENT, json_equal, value_at


def test_a_path_reaches_through_objects_arrays_and_dotted_keys():
    value = {"a": {"b": [{"c": None}]}, "a.x": {"y": 0}, "k" * 300: {"z": 1}}
    assert [value_at(value, path) for path in ("a.b.0.c", "a.x.y", "k" * 300 + ".z")] == [None, 0, 1]
    assert all(value_at(value, path) is ABSENT for path in ("a.b.1", "a.b.-1", "a.b.0.c.d", "", "a." * 500_000))


def test_equality_is_that_of_json():
    assert json_equal({"a": [1, "ação"]}, {"a": [1.0, "ac\u0327a\u0303o"]})
    assert not any(json_equal(*pair) for pair in [(1, "1"), (1, True), ([0], [False]), ({}, []), ({"a": None}, {})])
