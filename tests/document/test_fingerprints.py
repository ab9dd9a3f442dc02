"""A test's fingerprint changes only when what it asks changes."""

import json

import pytest

from greenroom.document.snapshots.fingerprints import differ, fingerprints

SAYS = {"name": "says", "operator": "contains"}
TEST = {"name": "t", "variables": {"a": 1, "b": "\ud800"}, "turns": [{"expect": {"evaluations": ["says"]}}]}


def prints(test=TEST, evaluations=(SAYS,), variables=None):
    case = {"name": "c", "variables": variables or {"a": 1, "b": 2**70}}
    datasets = [{"name": "d", "evaluations": ["says"], "cases": [case]}]
    return fingerprints(json.dumps({"tests": [test], "evaluations": evaluations, "datasets": datasets}).encode())


@pytest.mark.parametrize(
    ("edit", "differing"),
    [
        ({}, []),
        ({"test": dict(reversed(TEST.items())), "variables": {"b": 2**70, "a": 1}}, []),
        ({"evaluations": [SAYS, {"name": "unused"}]}, []),
        ({"evaluations": [SAYS | {"operator": "equals"}]}, ["t", "d/c"]),
        ({"test": TEST | {"variables": {"a": 1.0, "b": "\ud800"}}}, ["t"]),
        ({"variables": {"a": True, "b": 2**70}}, ["d/c"]),
        ({"test": TEST | {"name": "renamed"}}, ["t"]),
    ],
)
def test_only_a_change_in_the_question_makes_a_test_differ(edit, differing):
    before, after = prints(), prints(**edit)
    assert [name for name in before if differ(before[name], after.get(name))] == differing
