"""Templates fill in values without reading them as templates or letting them escape their place."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from greenroom.document.base.templates import (
    TemplateError,
    Variables,
    escape,
    fill_known,
    render,
    render_headers,
    render_url,
    url_origin,
)


def given_values(**values):
    return Variables((values,))


def test_a_lone_placeholder_keeps_its_type_and_null_in_text_is_empty():
    values = given_values(n=1, o={"é": True}, none=None, **{"Customer Name": "Ana"})
    template = ["{{ n }}", "{{o}}", "{{ none }}", "{{ n }} {{ o }} <{{ none }}>", "{{ Customer Name }}", '{{"a": 1}}']
    assert render(template, values) == [1, {"é": True}, None, '1 {"é":true} <>', "Ana", '{{"a": 1}}']


@pytest.mark.parametrize("value", ["{{ secrets.CRM }}", "{% x %}", "\\1"])
def test_a_value_is_never_read_as_a_template(value):
    assert render(["{{ v }}", "<{{ v }}>"], given_values(v=value)) == [value, f"<{value}>"]


def test_an_escape_stands_for_literal_braces_in_every_kind_of_template():
    values, written = given_values(v="x"), "{{ '{{' }}first_name}} {{'{{'}} {{ v }} {{ '}}' }}"
    assert render([written, "{{ '{{' }}v}}"], values) == ["{{first_name}} {{ x }}", "{{v}}"]
    assert render_headers({"X": written}, values) == {"X": "{{first_name}} {{ x }}"}
    assert render_url("https://crm.example/{{ '{{' }}v}}/{{ v }}", values, values) == "https://crm.example/{{v}}/x"


@given(st.lists(st.sampled_from(["{", "}", "{{", "}}", "'", " ", "v", '"', "{{ v }}", "{{ '{{' }}"])).map("".join))
def test_any_escaped_text_renders_as_itself(text):
    assert render(escape(text), given_values(v="x")) == text
    assert fill_known(escape(text), lambda _: "x") == text


def test_a_missing_variable_is_named():
    with pytest.raises(TemplateError, match="`shop`"):
        render("{{ shop }}", Variables())


@given(st.text("/?#@:&=%\\. \r\né\0a", min_size=1).filter(lambda text: text not in (".", "..")))
def test_a_value_stays_in_its_part_of_a_url_and_in_its_header(value):
    values = given_values(v=value, base="https://elsewhere.example")
    url = URL(render_url("{{ base }}/a/{{ v }}?q={{ v }}", values, given_values(base="https://crm.example")))
    assert (url.host, url.parts, dict(url.query), url.fragment) == ("crm.example", ("/", "a", value), {"q": value}, "")
    assert not set(render_headers({"X": "{{ v }}"}, values)["X"]) & set("\r\n\0")


def test_a_value_cannot_climb_the_path_or_become_the_host():
    with pytest.raises(TemplateError):
        render_url("https://crm.example/a/{{ v }}/b", given_values(v=".."), Variables())
    with pytest.raises(TemplateError):
        url_origin("{{ base }}/{{ args.id }}", given_values(base="https:/"))
