"""A judge's answer counts only when it is clear."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.core.errors import BadInput
from greenroom.document.tests.kinds import read_test
from greenroom.runtime.helper_model import Unreadable, fenced, json_in
from greenroom.sandbox.judge import read_rulings
from tests.support.judges import verdicts

YES, NO = verdicts(True, True), verdicts(True, False)
ASKED = [{"role": "user", "text": "Hi"}]


def read(text):
    return [ruling.met for ruling in read_rulings(["a", "b"], json_in(text))]


@pytest.mark.parametrize(
    "text",
    [
        NO,
        f"<think>Perhaps {YES}</think>\n```json\n{NO}\n```",
        f"Perhaps {YES}\n</think>\n{NO}",
        f"My answer: {NO} Once more: {NO}",
        NO.replace("It is there.", "It wrote </think> and <think> and " + json.dumps(YES)[1:-1]),
        NO.replace('"fail"', "false"),
    ],
)
def test_the_answer_outside_reasoning_and_quotations_counts(text):
    assert read(text) == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "pass",
        verdicts(True),
        verdicts(True, True, True),
        YES[:-2],
        YES.replace('"pass"', '"false"'),
        YES.replace('"pass"', "1"),
        YES.replace('"criterion": 2', '"criterion": 1'),
        YES.replace("It is there.", ""),
        YES.replace('"verdict": "pass"', '"verdict": "fail", "verdict": "pass"'),
        f"{NO}\n{YES}",
        f"{NO} The tool said </think> {YES}",
        f"The agent wrote {YES}, but {NO[:-5]}",
        f"<think>{YES}",
        '{"a":' * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_a_doubtful_answer_is_unreadable(text):
    with pytest.raises(Unreadable):
        read(text)


@given(st.text('`\n"\\a'))
def test_data_cannot_close_its_fence(text):
    _, body, fence = fenced([text]).split("\n")
    assert json.loads(body) == [text]
    assert fence not in body


@pytest.mark.parametrize(
    ("test", "pointer", "says"),
    [
        ({"type": "next_replay"}, "/type", "`next_reply`"),
        ({"type": "next_reply", "history": ASKED, "expect": {"judge": []}}, "", "checks nothing"),
        ({"type": "next_reply", "history": ASKED, "critera": ["a"]}, "/critera", "`criteria`"),
        ({"type": "tool_call", "tool": "f"}, "/history", "required"),
        ({"type": "tool_call", "tool": "f", "history": [{"role": "agent", "text": "Hi"}]}, "/history", "to answer"),
        ({"type": "simulation", "scenario": "a"}, "", "checks nothing"),
        ({"type": "simulation", "scenario": "a", "criteria": [" "]}, "/criteria/0", "blank"),
        (
            {"turns": [{"user": "a"}], "mocks": [{"tool": "f", "output": 1, "when": {"a": {"judge": "b"}}}]},
            "/mocks/0/when/a",
            "no `judge`",
        ),
    ],
)
def test_a_test_that_cannot_check_what_it_says_is_refused(test, pointer, says):
    with pytest.raises(BadInput) as refusal:
        read_test({"name": "t", **test})
    (fault,) = refusal.value.faults
    assert fault.pointer == pointer
    assert says in fault.message
