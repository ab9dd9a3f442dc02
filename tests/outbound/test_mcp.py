"""MCP sessions go through the address guard and read streamed responses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.outbound.egress import Egress
from greenroom.outbound.mcp import McpFailed, _Events, mcp_session
from tests.support.providers import LOOPBACK, ProviderServer, Raw


@pytest.mark.parametrize(("allow", "reason", "requests"), [([], "not a public address", 0), (LOOPBACK, "307", 1)])
async def test_a_session_passes_the_guard_and_follows_no_redirect(allow, reason, requests):
    async with ProviderServer(Raw(307, headers={"Location": "/elsewhere"})) as server, Egress(allow) as egress:
        with pytest.raises(McpFailed, match=reason):
            async with mcp_session(egress, server.url, {}, 5):
                pass
    assert len(server.received) == requests


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.integers(1, 40))
def test_the_response_is_found_however_the_stream_is_cut(line_end, size):
    lines = [b": hi", b'data: {"id":1,"method":"ping"}', b"", b'data: {"id":1,', b'data: "result":{}}', b"", b""]
    stream, events = line_end.join(lines), _Events(1)
    assert any(events.feed(stream[n : n + size]) for n in range(0, len(stream), size))
    assert events.response == {"id": 1, "result": {}}
