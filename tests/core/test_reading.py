"""JSON and YAML are read strictly, with no value lost or altered."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.core.errors import BadInput, did_you_mean
from greenroom.core.parsing import read_json, read_yaml


def refusal(read, body):
    with pytest.raises(BadInput) as raised:
        read(body)
    return raised.value


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_every_duplicate_key_is_told_with_its_pointer(read):
    parsed = read(b'{"a/b": [{"x": 1, "x": 2}], "y": 1, "y": 1}')
    assert {fault.pointer for fault in parsed.faults} == {"/a~1b/0/x", "/y"}


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_nesting_is_allowed_up_to_the_limit(read):
    assert read(b"[" * 64 + b"1" + b"]" * 64).value
    assert {refusal(read, b"[" * depth + b"]" * depth).code for depth in (65, 600)} == {"too_deep"}


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_unusual_text_and_numbers_survive(read):
    value = ["😀", "\0", "\ud800", 2**70, 1.0, 1e22]
    assert repr(read(b"\xef\xbb\xbf" + json.dumps(value).encode()).value) == repr(value)


@pytest.mark.parametrize("body", [b"", b"NaN", b"1e999", b"[1,]", b'"\xe7\xe3o"', b"9" * 5000])
def test_what_is_not_json_is_refused(body):
    assert refusal(read_json, body).code == "invalid_json"


@pytest.mark.parametrize("bad", [b"NaN", b"Infinity", b"-Infinity", b"1e999", b"9" * 1001, b"\xe9"])
def test_a_value_that_json_cannot_hold_is_refused_with_its_place(bad):
    body = b'{"a": "\\" NaN -Infinity 1e999",\n"b": 0.1e99,\n"c": ' + bad + b"}"
    assert ", at line 3, column 6." in refusal(read_json, body).faults[0].message


@pytest.mark.parametrize("bad", [b"\xe9", b"\x1b"])
def test_a_character_that_yaml_cannot_hold_is_refused_with_its_place(bad):
    body = "a: ééééééé\nb: 2\nc: ".encode() + bad + b"\nd: 4\ne: 5\n"
    assert ", at line 3, column 4." in refusal(read_yaml, body).faults[0].message


def test_yaml_keeps_keys_dates_and_no_as_text_and_merges_aliases():
    body = b"a: &a {x: no, y: 2027-01-08T18:30:00Z}\nb: {<<: *a, x: true, 200: 18:30, null: ~}"
    assert read_yaml(body).value["b"] == {"x": True, "y": "2027-01-08T18:30:00Z", "200": "18:30", "null": None}


@pytest.mark.parametrize("text", ["00123", "+5511999", "0x1F", "1_000", ".inf", "!!binary aGk=", "{{ args.x }}"])
def test_yaml_that_would_be_altered_asks_for_quotes(text):
    (fault,) = refusal(read_yaml, f"a:\n  b: {text}".encode()).faults
    assert fault.pointer == "/a/b" and "quotes" in fault.message and "Line 2" in fault.message


@pytest.mark.parametrize("text", ["*hunter2", "!hunter2", "!hunter2!x y", '"hunter2', "hunter2: b: c", "[hunter2"])
def test_yaml_errors_quote_no_value(text):
    assert "hunter2" not in refusal(read_yaml, f"X-Key: {text}".encode()).detail


@pytest.mark.parametrize("form", ["[*a{n}, *a{n}]", "{{<<: [*a{n}, *a{n}]}}"])
def test_aliases_cannot_grow_past_the_size_limit(form):
    lines = ["a0: &a0 {x: " + "y" * 5000 + "}", *(f"a{n + 1}: &a{n + 1} " + form.format(n=n) for n in range(40))]
    assert "32 MiB" in refusal(read_yaml, "\n".join(lines).encode()).detail


@given(st.lists(st.sampled_from([*"[]{}:,-?|>\"'\\\n 1a\0", "&a ", "*a", "<<: ", "!!int ", "%YAML 1.", "---\n"])))
def test_any_text_is_read_as_json_or_refused(parts):
    for read in (read_json, read_yaml):
        with suppress(BadInput):
            value = read("".join(parts).encode()).value
            assert json.loads(json.dumps(value, allow_nan=False)) == value


def test_the_nearest_name_is_found_among_many_alike():
    names = [f"look_up_the_order_{n}" for n in range(1000)] + ["register"]
    assert did_you_mean("look_up_teh_order_417", names) == " Did you mean `look_up_the_order_417`?"
    assert did_you_mean("regsiter", names) == " Did you mean `register`?"
