"""Hashes name releases and gates, and stored snapshots outlive the code. Never regenerate these files."""

import hashlib
import hmac
import json
from pathlib import Path

import pytest

from greenroom.core.jsons import dumps
from greenroom.core.parsing import Parsed, read_json
from greenroom.document.agent.headers import Header
from greenroom.document.snapshots.snapshot import join_parts, open_agent, take_snapshot
from greenroom.document.suite import Suite

KEY = bytes(range(32))
each_document = pytest.mark.parametrize("name", ["format_1", "format_1_suite", "format_1_remote"])


def stored(name):
    """The content hash, agent part, suite part and headers."""
    pinned = json.loads(Path(__file__).with_name(f"{name}_stored.json").read_bytes())
    return pinned["content_hash"], pinned["agent_part"].encode(), pinned["suite_part"].encode(), pinned["headers"]


def opened(name):
    _, agent_part, suite_part, headers = stored(name)
    return open_agent(agent_part, headers_in(headers)), Suite.model_validate(json.loads(suite_part))


def headers_in(text):
    return [Header(**header) for header in json.loads(text)]


@each_document
def test_the_document_keeps_its_hash_and_its_stored_bytes(name):
    taken, _ = take_snapshot(read_json(Path(__file__).with_name(f"{name}.json").read_bytes()), KEY)
    assert (taken.content_hash, taken.agent_part, taken.suite_part, dumps(taken.headers).decode()) == stored(name)


@each_document
def test_what_is_shown_saves_again_under_the_same_hash(name):
    content_hash, agent_part, suite_part, headers = stored(name)
    snapshot, _ = take_snapshot(Parsed(join_parts(agent_part, suite_part)), KEY, headers_in(headers))
    assert snapshot.content_hash == content_hash


def test_the_stored_bytes_open():
    agent, suite = opened("format_1")
    assert agent.tools[0].steps[0].input["headers"]["X-Team"] == "team-value"
    assert (agent.host.headers, agent.mcp_servers[0].headers) == ({"X-Key": "host-value"}, {"X-Key": "wiki-value"})
    assert repr(agent.variables["odd"]) == repr([1, 1.0, 1e22, 2**65, "\0\ud800", None])
    assert suite.tests[0].turns[0].user == "Cancel"


def test_a_stored_suite_opens_with_each_kind_of_test_and_its_gate():
    agent, suite = opened("format_1_suite")
    assert list(agent.output_schema["properties"]) == ["topic", "reply", "amount"]
    assert [each.kind for each in (*agent.guardrails.input, *agent.guardrails.output)] == ["EMAIL", "ABUSE", "CODES"]
    assert [test.type for test in suite.tests] == ["script", "next_reply", "tool_call", "simulation"]
    assert (suite.gate.against_live.max_drop, suite.gate.against_live.repeat, suite.verdict_count) == (0.1, 3, 5)
    inbox = suite.datasets[0]
    cases = [inbox.test_of(case, suite.evaluations_by_name) for case in inbox.cases]
    assert {case.name: [each.expected for each in case.evaluations] for case in cases} == {
        "inbox/plain": ["refund", [0, 99.5]],
        "inbox/olá": ["other", [0, 0]],
    }


def test_a_stored_remote_opens_with_the_headers_of_each_address():
    remote = opened("format_1_remote")[0].remote
    assert remote.headers == {"Authorization": "Bearer {{ secrets.AGENT }}", "X-Team": "live-value"}
    assert (remote.test_headers, remote.revision) == ({"X-Team": "test-value"}, "a1b2c3")


def test_the_hash_is_the_sha256_of_this_exact_text():
    document = {
        "tools": [{"name": "t", "parameters": {"properties": {"b": {}, "a": {}}}}],
        "model": {"name": "openai/é", "credential": "K"},
        "host": {"url": "http://h", "headers": {"X": "v"}},
    }
    digest = hmac.digest(KEY, b'"v"', "sha256").hex()
    text = (
        '{"host":{"headers":{"X":{"hmac":"' + digest + '"}},"url":"http://h"},'
        '"model":{"credential":"K","name":"openai/\\u00e9"},'
        '"tools":[{"name":"t","parameters":{"properties":{"in order":[["b",{}],["a",{}]]}}}]}'
    )
    assert take_snapshot(Parsed(document), KEY)[0].content_hash == hashlib.sha256(text.encode()).hexdigest()
