"""The redactor hides every spelling of a secret and leaves other text alone."""

import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.core.jsons import loads
from greenroom.core.redaction import HIDDEN, Redactor, is_sensitive, redact_step_value, redact_url, without_sensitive

SECRETS = st.text('QZ"\\/ é&\n', max_size=12).map(lambda middle: f"Q{middle}ZQZ")
SPELLINGS = st.sampled_from([str, json.dumps, repr, quote, quote_plus, lambda text: json.dumps(json.dumps(text))])


@given(SECRETS, SPELLINGS, st.sampled_from([0, 3995, 15_995]))
def test_no_part_of_a_secret_is_kept_however_it_is_spelled_or_cut(secret, spelled, before):
    text, redactor = "." * before + spelled(secret) + "." * 20, Redactor([secret])
    kept = redactor.stored({"a": [text], text: 1}).decode() + redactor.line(text)
    assert "Q" not in kept
    assert "Z" not in kept


@given(st.text("abc ", max_size=30), SECRETS)
def test_text_without_a_secret_is_kept_as_it_is(text, secret):
    assert loads(Redactor([secret]).stored({"a": text})) == {"a": text}


def test_secrets_that_overlap_or_come_back_as_numbers_are_hidden_whole():
    assert Redactor(["abcdef", "defghi", "123456"]).value(["<abcdefghi>", 123456]) == [f"<{HIDDEN}>", HIDDEN]


def test_sensitive_names_are_told_from_ordinary_ones():
    sensitive = ["apiKey", "X-API-KEY", "tokenString", "access_token", "user_pwd", "Set-Cookie", "secret_arn", "Senha"]
    ordinary = ["max_tokens", "tokens_used", "secretary", "author", "passenger", "shipping", "resenha", "key"]
    assert list(filter(is_sensitive, sensitive + ordinary)) == sensitive


@pytest.mark.parametrize(
    "text",
    [
        '{"a": "b", "pin": "#"}',
        '{"password": "#',
        "a=1&password=#&b=2",
        "https://files.test/a?sig=#",
        "<r><ns:Password kind='x'>#</ns:Password></r>",
        "postgres://me:#@db.test/x",
    ],
)
def test_a_value_under_a_sensitive_name_is_hidden_inside_text(text):
    assert without_sensitive(text.replace("#", "Z9")) == text.replace("#", HIDDEN)


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://u:p@a.test:8/v1/x/y?q=1&bare#f", "https://a.test:8/v1/[hidden]?q=[hidden]&[hidden]"),
        ("https://a.test/bot123:ABC/send", "https://a.test/[hidden]"),
        ("https://a.test/api", "https://a.test/api"),
    ],
)
def test_an_address_keeps_its_host_a_short_segment_and_query_names(url, kept):
    assert redact_url(url) == kept


def test_an_address_that_is_not_valid_is_still_shown():
    assert redact_step_value({"method": "GET", "url": "http://[/X1"})["url"] == "http://[/[hidden]"
