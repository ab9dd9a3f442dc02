"""The guard's wiring, on loopback servers that these tests start."""

import asyncio
import gzip
import logging
import traceback
import tracemalloc
from contextlib import asynccontextmanager
from ipaddress import ip_network

import httpx
import pytest

from greenroom.core.limits import ANSWER_BYTES
from greenroom.outbound.egress import AddressRefused, Egress, ResponseTooLarge
from tests.outbound.model_calls import closed_port
from tests.support.providers import LOOPBACK, ProviderServer, Raw, never_answer


async def failure_of(egress, origin, **request):
    """The error for a request whose URL is full of secrets, none of which it may hold."""
    url = origin.replace("://", "://user:s3cret@") + "/s3cret?token=s3cret"
    with pytest.raises(httpx.HTTPError) as caught:
        await egress.client.send(httpx.Request("POST", url, **request))
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    return caught.value


@asynccontextmanager
async def speaking(*chunks):
    """A server that sends these bytes, a little apart, whatever it is asked."""

    async def talk(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        try:
            for chunk in chunks:
                if not writer.is_closing():
                    writer.write(chunk)
                    await asyncio.sleep(0.01)
        finally:
            writer.close()

    async with asyncio.TaskGroup() as tasks:
        listener = await asyncio.start_server(lambda *pair: tasks.create_task(talk(*pair)), "127.0.0.1", 0)
        async with listener:
            yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


async def test_a_request_and_its_answer_pass_through_unchanged(server, egress):
    server.answers = [Raw(418, gzip.compress(b'{"ok": true}'), {"Content-Encoding": "gzip", "X-Name": "ação"})]
    headers = [("X-Team", "a"), ("X-Team", "b"), ("Content-Length", "1")]
    url = f"http://ana:pw@localhost:{server.port}/a%2Fb?q=%26+1"
    response = await egress.client.send(httpx.Request("PUT", url, headers=headers, json={"a": 1}))
    assert (response.status_code, response.json(), response.headers["x-name"]) == (418, {"ok": True}, "ação")
    (sent,) = server.received
    assert (sent.method, sent.path, sent.body) == ("PUT", "/a%2Fb?q=%26+1", {"a": 1})
    assert (sent.headers.getall("X-Team"), sent.headers["Authorization"]) == (["a", "b"], "Basic YW5hOnB3")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "127.1", "0x7f000001"])
async def test_loopback_is_refused_in_any_spelling_unless_it_is_listed(server, host):
    async with Egress([ip_network("10.0.0.0/8")]) as egress:
        assert isinstance(await failure_of(egress, f"http://{host}:{server.port}"), AddressRefused)
    assert server.received == []


async def test_only_http_is_spoken(server, egress):
    assert "http://" in str(await failure_of(egress, f"ws://127.0.0.1:{server.port}"))
    assert server.received == []


async def test_a_redirect_is_handed_back(server, egress):
    server.answers = [Raw(302, headers={"Location": f"{server.url}/elsewhere"})]
    assert (await egress.client.get(server.url)).status_code == 302
    assert len(server.received) == 1


async def test_cookies_are_not_kept(server, egress):
    server.answers = [Raw(headers={"Set-Cookie": "session=one-company"})]
    for _ in range(2):
        await egress.client.get(f"http://localhost:{server.port}")
    assert "Cookie" not in server.received[1].headers
    assert not egress.client.cookies


async def test_proxy_variables_are_ignored(server, monkeypatch):
    async with ProviderServer() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        async with Egress(LOOPBACK) as egress:
            await egress.client.get(server.url)
    assert (len(server.received), proxy.received) == (1, [])


async def test_a_configured_proxy_carries_what_the_guard_allows(server):
    async with ProviderServer(Raw(204)) as proxy:
        async with Egress([], proxy.url) as egress:
            assert isinstance(await failure_of(egress, server.url), AddressRefused)
        assert proxy.received == []
        async with Egress(LOOPBACK, proxy.url.replace("://", "://ana:pw@")) as egress:
            assert (await egress.client.get(server.url)).status_code == 204
    (sent,) = proxy.received
    assert (sent.headers["Host"], sent.headers["Proxy-Authorization"]) == (f"127.0.0.1:{server.port}", "Basic YW5hOnB3")
    assert server.received == []


async def test_the_size_limit_is_exact(server, egress):
    server.answers = [Raw(body=bytes(ANSWER_BYTES)), Raw(body=bytes(ANSWER_BYTES + 1))]
    assert len((await egress.client.get(server.url)).content) == ANSWER_BYTES
    assert isinstance(await failure_of(egress, server.url), ResponseTooLarge)


async def test_a_small_answer_that_unpacks_to_a_huge_one_is_refused_in_little_memory(server, egress):
    server.answers = [Raw(body=gzip.compress(bytes(10 * ANSWER_BYTES), 6), headers={"Content-Encoding": "gzip"})]
    tracemalloc.start()
    try:
        assert isinstance(await failure_of(egress, server.url), ResponseTooLarge)
        assert tracemalloc.get_traced_memory()[1] < 3 * ANSWER_BYTES
    finally:
        tracemalloc.stop()


async def test_a_silent_server_meets_the_deadline(server, egress):
    server.answers = [never_answer]
    error = await failure_of(egress, server.url, extensions={"timeout": httpx.Timeout(0.05).as_dict()})
    assert isinstance(error, httpx.TimeoutException)
    assert str(error) == "127.0.0.1 did not answer within 0.05 s"


async def test_a_server_that_trickles_meets_the_deadline_too(egress):
    async with speaking(b"HTTP/1.1 200 OK\r\nContent-Length: 30\r\n\r\n", *[b"."] * 30) as url:
        error = await failure_of(egress, url, extensions={"timeout": httpx.Timeout(0.1).as_dict()})
    assert isinstance(error, httpx.TimeoutException)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 4\r\n\r\njunk",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ],
)
async def test_a_broken_answer_is_an_httpx_error(egress, answer):
    async with speaking(answer) as url:
        assert "not valid HTTP" in str(await failure_of(egress, url))


async def test_failures_to_connect_say_why(server, egress):
    with closed_port() as port:
        assert "Connection refused" in str(await failure_of(egress, f"http://127.0.0.1:{port}"))
    assert "TLS" in str(await failure_of(egress, f"https://127.0.0.1:{server.port}"))


async def test_a_header_cannot_break_out_of_its_line(server, egress):
    error = await failure_of(egress, server.url, headers={"X-Team": "a\r\nX-Admin: yes"})
    assert isinstance(error, httpx.LocalProtocolError)
    assert server.received == []


async def test_addresses_are_not_logged(server, egress, caplog):
    caplog.set_level(logging.INFO)
    await egress.client.get(f"{server.url}/?token=s3cret")
    assert [record for record in caplog.records if record.name.startswith("httpx")] == []
