"""Hashes name releases and gates, and stored snapshots outlive the code. Never regenerate these files."""

import hashlib
import hmac
import json
from pathlib import Path

from greenroom.core.jsons import dumps
from greenroom.core.reading import Parsed, read_json
from greenroom.document.headers import Header
from greenroom.document.snapshot import open_agent, shown_document, take_snapshot
from greenroom.document.suite import Suite

KEY = bytes(range(32))
WRITTEN = Path(__file__).with_name("format_1.json").read_bytes()
STORED = json.loads(Path(__file__).with_name("format_1_stored.json").read_bytes())
AGENT_PART, SUITE_PART = STORED["agent_part"].encode(), STORED["suite_part"].encode()
HEADERS = [Header(**header) for header in json.loads(STORED["headers"])]


def test_the_document_keeps_its_hash_and_its_stored_bytes():
    snapshot, _ = take_snapshot(read_json(WRITTEN), KEY)
    assert snapshot.content_hash == STORED["content_hash"]
    assert (snapshot.agent_part, snapshot.suite_part) == (AGENT_PART, SUITE_PART)
    assert dumps(snapshot.headers).decode() == STORED["headers"]


def test_the_stored_bytes_open():
    agent = open_agent(AGENT_PART, HEADERS)
    assert agent.tools[0].steps[0].input["headers"]["X-Team"] == "team-value"
    assert (agent.host.headers, agent.mcp_servers[0].headers) == ({"X-Key": "host-value"}, {"X-Key": "wiki-value"})
    assert repr(agent.variables["odd"]) == repr([1, 1.0, 1e22, 2**65, "\0\ud800", None])
    assert Suite.model_validate(json.loads(SUITE_PART)).tests[0].turns[0].user == "Cancel"


def test_what_is_shown_saves_again_under_the_same_hash():
    snapshot, _ = take_snapshot(Parsed(shown_document(AGENT_PART, SUITE_PART)), KEY, HEADERS)
    assert snapshot.content_hash == STORED["content_hash"]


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
