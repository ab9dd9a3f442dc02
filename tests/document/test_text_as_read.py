"""Checks, matchers and operators compare text as a reader sees it, and whole words where a value is required."""

import random
import re
from functools import partial

import pytest

from greenroom.core.errors import CouldNotRun
from greenroom.core.json_values import value_at
from greenroom.core.transcript import PlayedStep, Reply, ToolCall, Turn
from greenroom.document.agent.actions import SEND
from greenroom.document.checks.expect import Expect
from greenroom.document.checks.tool_calls import RequiredCall, grade_forbidden_call
from greenroom.document.datasets.evaluations import Evaluation
from greenroom.document.tests.mocks import Mock, first_fitting


def grade(expect, said="Hi", calls=()):
    return Expect.model_validate(expect).grade(Turn(1, "Hi", replies=[Reply(said)], tool_calls=list(calls)))


def passes(expect, said="Hi", calls=()):
    return all(result.passed for result in grade(expect, said, calls))


def call(value, name="f", accepted=True):
    return ToolCall("1", name, {"a": value}, accepted=accepted)


def requiring(matcher):
    return {"tools_required": [{"name": "f", "args": {"a": matcher}}]}


def is_forbidden(matcher, value):
    entry = RequiredCall.model_validate({"name": "f", "args": {"a": matcher}})
    return grade_forbidden_call(entry, [call(value)])[1] is not None


def evaluation(operator, expected, kind="string"):
    return Evaluation(name="e", path="$.body.text", type=kind, operator=operator, expected=expected)


SPELLINGS = {
    "'": ["'", "\u2019", "\u2018", "\u02bc"],
    '"': ['"', "\u201c", "\u201d", "\u201e"],
    "-": ["-", "\u2010", "\u2011", "\u2013", "\u2014", "\u2212"],
    " ": [" ", "  ", "\xa0", "\u202f", "\u2009", " \xa0", "\t", " \u200b "],
    "~": ["...", "\u2026"],
    "é": ["é", "e\u0301"],
}
PHRASES = [
    "I can't help",
    'a "full" refund',
    "wait~ no",
    "9-5 on week-days",
    "the café's code",
    "$5 (or 10.50)",
    "ZX81",
]


def respell(text, rng):
    middle = "".join(
        rng.choice(SPELLINGS.get(each, [each])) + (rng.choice("\xad\u200b\u2060") if rng.random() < 0.05 else "")
        for each in text
    )
    return rng.choice(["", "", " ", "\xa0"]) + middle + rng.choice(["", "", " ", "\u202f"])


def test_a_planted_text_is_found_in_any_spelling_of_either_side():
    rng = random.Random(16)
    for _ in range(400):
        phrase = rng.choice(PHRASES)
        written, alone = respell(phrase, rng), respell(phrase, rng) + rng.choice(["", "\n", "\r\n"])
        said = rng.choice(["", "Well, ", "Sí \u2014 "]) + alone + rng.choice(["", ". Bye", "\n"])
        pattern, case = re.escape(written), (written, said)
        sent = ToolCall("1", "f", {}, accepted=True, steps=[PlayedStep(None, SEND, {"text": said})])
        assert not passes({"reply_not_contains": [written.upper()]}, said), case
        assert not passes({"reply_not_match": [pattern]}, said), case
        assert not passes({"effects": [{"tool": "f", "not_match": [pattern]}]}, calls=[sent]), case
        assert is_forbidden(pattern, said), case
        assert is_forbidden({"regex": pattern}, [said]), case
        assert is_forbidden({"equals": written}, alone), case
        assert not evaluation("not_contains", written).holds(said), case
        assert not evaluation("not_equals", written).holds(alone), case
        assert not evaluation("not_contains", written, "array").holds([alone]), case

        assert passes({"reply_contains": [written], "reply_match": [pattern]}, said), case
        assert passes(requiring(pattern), calls=[call(said)]), case
        for operator in ("equals", "contains", "starts_with", "ends_with"):
            assert evaluation(operator, written).holds(alone), case
        assert evaluation("one_of", [written]).holds(alone), case
        assert evaluation("has_key", written, "object").holds({alone: 1}), case
        assert evaluation("contains", {"a": written}, "object").holds({"a": alone}), case
        assert passes({"reply_not_contains": [written], "reply_not_match": [pattern]}, respell("I can - go", rng)), case


@pytest.mark.parametrize(
    ("pattern", "found_in", "not_in"),
    [
        ("\u2014", "a\u2014b", "a-b \u2013 c"),
        ("(?i)sorry|\u2014", "a \u2014 b", "e-mail"),
        ("(sorry| \u2014 )", "a \u2014 b", "a - b"),
        (r"\w[\u2013\u2014]\w", "a\u2013b", "a-b"),
        ("[\u2013\u2014]", "a\u2013b", "a-b"),
        ("[\u2010-\u2015]", "a\u2013b", "a-b"),
        ("[\u201c\u201d]", "\u201chi", '"hi"'),
        ("\u2026", "so\u2026", "so..."),
        ("^[^\u2014]*$", "a-b", "a\u2014b"),
        (r"[^\x00-\x7f]", "a\u200bb", "a-b"),
        (r"^[\x00-\x7f]*$", "it's", "it\u2019s"),
        ("(can|won)\u2019(t|s)", "won't", "wont"),
        ("can[\u2019]t", "can't", "cant"),
        ("^[a-z' -]+$", "it\u2019s\xa0a\u2011b", "a_b"),
        (r"^[\w-.]+$", "a\u2011b.c", "a,b"),
        ("^[+-9]$", ".", "\u2013"),
        ("\\d\u2013\\d", "9-5", "9.5"),
        ("^(?!.*can't)", "I can", "I can\u2019t"),
        ("^[^ ]+$", "ab", "a\xa0b"),
        ('"a":"[^"]*x"', '"a":"\u201cx"', '"a":"y"'),
        ("(?i-s:a-b)(?<!x-)c", "A\u2011Bc", "abc"),
        ("(?x) can ' t  # it's - a comment", "can\u2019t", "can t"),
        ("^Lima$", " Lima \n\n", "Lima, Peru"),
        (r"can\shelp", "can \xa0help", "canhelp"),
        (r"\s$", "Hi ", "Hi"),
        ("  ", "a  b", "a b"),
        ("a {2}b", "a  b", "a b"),
        ("Hi $", "Hi ", "Hi"),
        (r"\Aa  \n   b\Z", "a \n b\n", "a b"),
        (" no ", "no.", "nothing"),
        ("wait...", "wait\u2026", "wait"),
    ],
)
def test_a_pattern_keeps_its_meaning(pattern, found_in, not_in):
    assert passes({"reply_match": [pattern]}, found_in)
    assert not passes({"reply_not_match": [pattern]}, found_in)
    assert not passes({"reply_match": [pattern]}, not_in)


FORMATTED = [
    ("full refund", "A **full** refund"),
    ("full refund", "A _full_ `refund`"),
    ("full refund", "A [full](https://shop.example/a) <b>refund</b>"),
    ("SAVE_20", r"Use SAVE\_20"),
    ("AT&T", "AT&amp;T"),
    ("ZX81", "\uff3a\uff38\uff18\uff11"),
    ("1500", "It is $1,500."),
]


def sending(text, to=None):
    return [ToolCall("1", "f", {}, accepted=True, steps=[PlayedStep(None, SEND, {"text": text}, to)])]


@pytest.mark.parametrize(("text", "said"), [*FORMATTED, ("refund", "Refund sent"), ("can't help", "I can't\nhelp")])
def test_formatting_and_capitals_do_not_hide_a_forbidden_text(text, said):
    assert not passes({"reply_not_contains": [text]}, said)
    assert not passes({"reply_not_match": [text]}, said)
    assert not passes({"effects": [{"tool": "f", "not_match": [text]}]}, calls=sending(said))
    assert not evaluation("not_contains", text).holds(said)
    assert is_forbidden(text, said)


@pytest.mark.parametrize(("text", "said"), FORMATTED)
def test_formatting_does_not_fail_a_required_text(text, said):
    assert passes({"reply_contains": [text], "reply_match": [rf"\b{text}\b"]}, said)
    assert evaluation("contains", text).holds(said)
    assert evaluation("matches", text).holds(said)


def test_a_check_about_formatting_or_letter_case_still_sees_it():
    assert not passes({"reply_match": [r"^[\w ]+$"]}, "**Lima**")
    assert not passes({"reply_contains": ["23"]}, "2*3")
    assert not passes({"reply_contains": ["500"]}, "1,500")
    assert not passes({"reply_not_contains": ["**"]}, "**Lima**")
    assert passes({"reply_not_contains": ["**Lima**"]}, "Lima")
    assert passes({"reply_not_match": [r"^(?!\*\*)", r"\d{4}"]}, "**1,500**")
    assert passes({"reply_not_match": ["^[a-z]", "(?-i:acme)", "ERROR", r"^\p{Ll}"]}, "Acme had an error")
    assert evaluation("not_contains", "ERROR").holds("An error")


def test_what_is_forbidden_is_caught_in_its_other_spellings():
    for pattern in ("refund (full)", "else? Bye", "call +1 555"):
        assert not passes({"reply_not_match": [pattern]}, f"So: {pattern}.")
    assert not passes({"reply_not_match": ["apologi[sz]e"]}, "Apologise")
    assert not passes({"reply_not_contains": ["$1,500"]}, "$1500")
    assert not passes({"reply_not_contains": ["iptal"]}, "\u0130ptal")
    assert not passes({"effects": [{"to": "boss@x.com", "max": 0}]}, calls=sending("Hi", "Boss@x.com"))
    assert not evaluation("not_equals", "Lima").holds("**Lima**")
    assert not evaluation("not_contains", "spam", "array").holds([1, "Spam"])
    assert is_forbidden({"equals": "bob@x.com"}, "Bob@x.com")
    assert is_forbidden({"equals": "900"}, "900.00")
    assert is_forbidden("^900$", 900.0)
    assert not is_forbidden({"equals": "900"}, "9000")


def test_plain_text_can_forbid_an_em_dash_and_allow_a_hyphen():
    assert passes({"reply_not_contains": ["\u2014", " \u2014 "]}, "An e-mail - soon")
    assert not passes({"reply_not_contains": ["\u2014"]}, "Soon\u2014today")


def test_a_forbidden_text_is_found_across_a_line_break_and_in_escaped_json():
    assert not passes({"reply_not_contains": ["can't help"]}, "I can't\nhelp")
    assert not passes({"reply_not_contains": ["can't help"]}, r'{"a": "I can\u2019t help"}')


@pytest.mark.parametrize(
    ("part", "whole_in", "only_a_part_of"),
    [
        ("1234", ["#1234.", "A-1234", "订单1234号", "1234번"], ["912345", "1234a", "x_1234"]),
        ("10.50", ["$10.50,"], ["9910.50", "10.505", "1,10.50"]),
        ("10", ["10.", "10.00", "5-10"], ["10.5", "10,000", "10.000", "0.10", "-10", "\u221210"]),
        ("cancel", ["_cancel_", "please cancel!"], ["cancelled", "do_not_cancel", "cancel_order"]),
        ("I can", ["I can, yes"], ["I can\u2019t", "I cannot"]),
        ("caf", ["caf"], ["café"]),
        ("東京", ["東京都へ"], []),
        ("ana@x.com", ["To ana@x.com."], ["jo.ana@x.com", "ana@x.com.br"]),
        ("A+B-1", ["A+B-1"], ["A+B-12"]),
    ],
)
def test_required_text_is_whole_words_and_numbers_and_forbidden_text_is_any_part(part, whole_in, only_a_part_of):
    for bare in {re.escape(part), part.replace("+", r"\+")}:
        for text in whole_in:
            assert passes({"reply_contains": [part.upper()]} | requiring(bare), text, [call(text)]), text
        for text in only_a_part_of:
            results = grade({"reply_contains": [part]} | requiring(bare), text, [call(text)])
            assert ["only a part of" in result.actual for result in results] == [True, True], text
            assert passes({"reply_match": [bare]} | requiring({"regex": bare}), text, [call(text)]), text
            assert not passes({"reply_not_contains": [part]}, text)
            assert is_forbidden(bare, text)


def test_a_bare_string_and_a_value_of_another_type():
    for bare, fitting, other in [
        ("10.50", 10.5, 10250),
        ("10", 10.0, 910),
        ("2", [1, "a\n2"], [12]),
        ("^a.", "abc", 1),
    ]:
        assert passes(requiring(bare), calls=[call(fitting)])
        assert not passes(requiring(bare), calls=[call(other)])
    assert passes(requiring("2"), calls=[call([1, 2, 3])])
    assert is_forbidden("10.50", 10.5)
    assert is_forbidden({"equals": "900"}, 900)
    assert is_forbidden(900, "900")
    assert not passes(requiring(900), calls=[call("900")])


def test_a_failure_shows_how_two_texts_that_look_alike_differ():
    remark = "it has U+0430 CYRILLIC SMALL LETTER A where the test has U+0061 LATIN SMALL LETTER A"
    for expect in (
        {"reply_contains": ["Lima"]},
        {"reply_match": ["Lima"]},
        requiring("Lima"),
        requiring({"equals": "Lima"}),
    ):
        assert remark in grade(expect, "To Lim\u0430", [call("Lim\u0430")])[0].actual
    assert remark in evaluation("equals", "Lima").describe_lookalike("Lim\u0430")
    assert "U+00AD SOFT HYPHEN" in grade({"reply_not_contains": ["refund"]}, "A re\xadfund")[0].actual
    assert grade({"reply_contains": ["Lima"]}, "Quito")[0].actual == 'the agent said "Quito"'


@pytest.mark.parametrize(
    ("order", "made", "held"),
    [
        ("ac", "cac", False),
        ("ac", "axcac", True),
        ("aca", "aca", True),
        ("aca", "ac", False),
        ("ac", "Cac", False),
        ("ac", "Acac", False),
        ("ac", "AaCc", True),
    ],
)
def test_each_tool_is_first_called_in_order(order, made, held):
    calls = [call(1, name.lower(), accepted=name.islower()) for name in made]
    assert passes({"tools_order": list(order)}, calls=calls) == held


def mock_for(args, *whens):
    mocks = [Mock.model_validate({"tool": "f", "when": when, "output": 1}) for when in whens]
    return first_fitting(mocks, [0] * len(mocks), lambda _: True, partial(value_at, args))


def test_a_mock_that_fits_only_a_part_gives_no_verdict_unless_another_names_the_whole():
    for later in ([], [{}]):
        with pytest.raises(CouldNotRun, match=r'"1234" in "912345".*{"regex":"1234"}.*{"equals":"1234"}'):
            mock_for({"id": "912345"}, {"id": "1234"}, *later)
    assert mock_for({"id": "912345"}, {"id": "1234"}, {"id": "912345"}) == 1
    assert mock_for({"id": "912345"}, {"id": {"regex": "1234"}}) == 0
    assert mock_for({"id": "912345", "b": 1}, {"id": "1234", "b": 2}) is None
    with pytest.raises(CouldNotRun) as raised:
        mock_for({"password": "912345"}, {"password": "1234"})
    assert "1234" not in raised.value.detail
