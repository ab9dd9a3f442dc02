"""A hidden header value stays with its step and cannot be sent elsewhere."""

import pytest

from greenroom.core.errors import BadInput
from greenroom.core.parsing import Parsed
from greenroom.document.agent.actions import HTTP
from greenroom.document.agent.headers import values_differ
from greenroom.document.snapshots.snapshot import take_snapshot

HIDDEN = "[hidden]"


def step(value, url="https://a.example/x", header="X-Key", **more):
    return {"action": HTTP, "input": {"url": url, "headers": {header: value}, **more}}


def saved(steps, stored=(), tool="t", **fields):
    document = {"model": {"name": "openai/x", "credential": "K"}, "tools": [{"name": tool, "steps": steps}], **fields}
    return take_snapshot(Parsed(document), b"key", stored)[0].headers


def test_only_a_value_with_text_of_its_own_is_hidden():
    values = ["Bearer {{ secrets.A }}", "{{ contact.id }}", "Bearer abc", "abc{{ secrets.A }}"]
    assert [header.value for header in saved([step(value) for value in values])] == values[2:]


def test_hidden_values_follow_their_steps_through_a_rename_and_a_reordering():
    before = saved([step("one", body=1), step("two", body=2)])
    after = saved([step(HIDDEN, body=2, header="x-key"), step(HIDDEN, body=1)], before, tool="renamed")
    assert [header.value for header in after] == ["two", "one"]
    assert not values_differ(before, after)
    assert values_differ(before, saved([step("two", body=1), step("one", body=2)]))


@pytest.mark.parametrize(
    ("edited", "words"),
    [
        (step(HIDDEN, "https://b.example/x"), "would now go to https://b.example"),
        (step(HIDDEN, "http://a.example/x"), "would now go to http://a.example"),
        (step(HIDDEN, header="X-Other"), "No value is stored"),
        (step(f"Bearer {HIDDEN}"), "a whole value"),
        (step(HIDDEN, body=3), "Several stored values"),
    ],
)
def test_hidden_is_refused_where_it_would_go_elsewhere_or_is_unclear(edited, words):
    with pytest.raises(BadInput, match=words):
        saved([edited], saved([step("one", body=1), step("two", body=2)]))


def test_a_new_environment_cannot_take_a_hidden_value_elsewhere():
    variables = {"base": "https://a.example"}
    before = saved([step("one", "{{ base }}/x")], variables=variables)
    environments = {"new": {"base": "https://b.example"}}
    with pytest.raises(BadInput, match="would now go to"):
        saved([step(HIDDEN, "{{ base }}/x")], before, variables=variables, environments=environments)
