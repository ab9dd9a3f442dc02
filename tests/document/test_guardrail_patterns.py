"""A guardrail's pattern catches the quotes, dashes and spaces that models and keyboards vary."""

import pytest

from greenroom.document.agent.guardrails import Guardrail


@pytest.mark.parametrize(
    ("pattern", "text", "caught"),
    [
        ("can't help", "I can\u2019t help, can't help", ["can\u2019t help", "can't help"]),
        ("can\u2019t", "I can't", ["can't"]),
        (r"ID-\d+", "It is ID\u201142.", ["ID\u201142"]),
        (r"\d{3} \d{4}", "Call 555\u00a01234", ["555\u00a01234"]),
        (r"\d[\d-]+", "12-34\u201356", ["12-34\u201356"]),
        ("\u2014", "a-b \u2014 c", ["\u2014"]),
    ],
)
def test_other_spellings_of_a_mark_are_caught(pattern, text, caught):
    found = Guardrail(name="rule", pattern=pattern, action="mask").find(text)
    assert [text[each.start : each.end] for each in found] == caught
