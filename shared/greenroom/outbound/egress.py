"""The egress guard: the one connection pool through which models, steps and webhooks are reached."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any, Self

import aiohttp
import httpx
from yarl import URL

from greenroom.core.limits import ANSWER_BYTES, MIB
from greenroom.core.timeouts import Timeout
from greenroom.outbound.addresses import Network, may_dial

DEFAULT_SECONDS = 30
CONNECT_SECONDS = 10
STREAM_BYTES = 8 * ANSWER_BYTES
"""A stream wraps each token in some 300 bytes, and a model may write 128,000 tokens."""
_STREAM_END_SECONDS = 0.05
_USER_AGENT = {"User-Agent": "Greenroom"}
# These headers describe how a body is transferred, so the pool handles them in both directions.
_FRAMING = frozenset({"content-length", "transfer-encoding"})

StreamListener = Callable[[bytes], bool]
"""Is given each piece of a streamed body, and returns true to end the reading."""


class AddressRefused(httpx.ConnectError):
    """The host is not public, and the operator has not listed it."""


class CertificateUntrusted(httpx.ConnectError):
    """The host's TLS certificate could not be verified, which trying again soon will not change."""


class ResponseTooLarge(httpx.ReadError):
    pass


class _NotAllowed(OSError):
    """One address was refused. This is an OSError, so that the pool goes on to the host's other addresses."""


@dataclass(slots=True)
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes


def json_request_headers(given: Mapping[str, str]) -> dict[str, str]:
    """Return the headers with which `fetch` sends a JSON body, with their names in lower case."""
    own = {name.lower(): value for name, value in (_USER_AGENT | dict(given)).items() if name.lower() not in _FRAMING}
    return own | {"content-type": "application/json"}


class Egress:
    """An HTTP client that connects only to public addresses and those in `allow`.

    It follows no redirect, keeps no cookie and reads no proxy variable.

    Every failure is an `httpx.HTTPError` whose message holds no more of the URL than its host.
    """

    client: httpx.AsyncClient
    """The pool for users of httpx. A request's longest timeout is its total deadline; answers arrive whole."""

    def __init__(self, allow: Sequence[Network], proxy: str | None = None, ca_file: Path | None = None) -> None:
        self._allow = tuple(allow)
        self._proxy = URL(proxy) if proxy else None
        self._tls = _trusting(ca_file) if ca_file else True

    async def __aenter__(self) -> Self:
        # httpx logs each whole URL at INFO, and a step's URL can hold a secret.
        logging.getLogger("httpx").setLevel(logging.WARNING)
        self._session = aiohttp.ClientSession(
            # With a proxy, the only address dialled is the operator's own choice.
            connector=aiohttp.TCPConnector(
                limit=0, ssl=self._tls, socket_factory=None if self._proxy else self._open_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            proxy=self._proxy,
        )
        self.client = httpx.AsyncClient(
            transport=_Transport(self),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            headers=_USER_AGENT,
            timeout=DEFAULT_SECONDS,
            trust_env=False,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.aclose()
        await self._session.close()

    async def fetch(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str] | Sequence[tuple[str, str]],
        body: bytes,
        seconds: float,
        until: Callable[[bytes], bool] | None = None,
        stream_to: StreamListener | None = None,
    ) -> HttpResponse:
        """Send a request, and return the whole response, decompressed, within `seconds`.

        Cancelling closes the connection.

        `until` is shown each piece of an event stream, and ends the reading by returning true. `stream_to` does
        the same, and takes the place of the response's body. It is not used for an error, or for JSON or HTML.
        """
        try:
            with Timeout(seconds):
                if self._proxy:
                    await self._check_name(url)
                response = await self._session.request(
                    method, url, headers=headers, data=body or None, allow_redirects=False
                )
                try:
                    if stream_to and response.status == 200:
                        return HttpResponse(200, response.headers, await _read_stream(response, stream_to))
                    streams = until and response.content_type == "text/event-stream"
                    return HttpResponse(
                        response.status, response.headers, await _read(response, until if streams else None)
                    )
                finally:
                    response.release()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The cause is dropped because aiohttp's errors quote the whole URL.
            raise _explain(error, url.raw_host, seconds) from None

    def _open_socket(self, target: tuple[int, int, int, str, tuple[Any, ...]]) -> socket.socket:
        # The check is on the address about to be connected to, so DNS or another spelling cannot get past it.
        family, kind, protocol, _, address = target
        if not may_dial(address[0], self._allow):
            raise _NotAllowed
        return socket.socket(family, kind, protocol)

    async def _check_name(self, url: URL) -> None:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
        if not all(may_dial(str(address[0]), self._allow) for *_, address in found):
            raise _NotAllowed


def _trusting(ca_file: Path) -> ssl.SSLContext:
    """Return a context that trusts the file's CAs as well as the system's."""
    context = ssl.create_default_context()
    context.load_verify_locations(ca_file)
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _read(response: aiohttp.ClientResponse, until: Callable[[bytes], bool] | None, first: bytes = b"") -> bytes:
    chunks, size, content = [first] if first else [], len(first), response.content
    while chunk := await content.readany():
        size += len(chunk)
        if size > ANSWER_BYTES:
            raise _close_as_too_large(response, ANSWER_BYTES)
        chunks.append(chunk)
        if (until and until(chunk)) or (content.at_eof() and not content.exception()):
            break
    return b"".join(chunks)


async def _read_stream(response: aiohttp.ClientResponse, stream_to: StreamListener) -> bytes:
    """Pass on the body as it arrives, or return it if it is no stream. Servers mislabel both, so its start decides."""
    size, has_begun = 0, False
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > STREAM_BYTES:
            raise _close_as_too_large(response, STREAM_BYTES)
        if not has_begun:
            if not (chunk := chunk.lstrip()):
                continue
            if chunk.startswith((b"{", b"[", b"<")):
                return await _read(response, None, chunk)
            has_begun = True
        if stream_to(chunk):
            # The connection can be used again only if the end of the body has been read.
            with suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(_STREAM_END_SECONDS):
                    await response.content.readany()
            break
    return b""


def _close_as_too_large(response: aiohttp.ClientResponse, limit: int) -> ResponseTooLarge:
    response.close()
    return ResponseTooLarge(f"The answer from {response.url.raw_host} is over the limit of {limit // MIB} MiB")


def _explain(error: Exception, host: str | None, seconds: float) -> httpx.HTTPError:
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return httpx.ProxyError(f"The proxy did not connect to {host}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "no reason given").rstrip(".")
        return CertificateUntrusted(
            f"The TLS certificate of {host} could not be verified: {why}. "
            "The operator can trust a private CA with GREENROOM_EGRESS_CA_FILE"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return httpx.ConnectError(f"Could not agree on TLS with {host}")
    match error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error:
        case _NotAllowed():
            return AddressRefused(
                f"{host} is not a public address. The operator can allow its range with GREENROOM_EGRESS_ALLOW"
            )
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return AddressRefused(f"The address must be http(s), with a host name or a standard IP address, not {host}")
        case socket.gaierror():
            return httpx.ConnectError(f"The name {host} was not found")
        case aiohttp.ConnectionTimeoutError():
            return httpx.ConnectError(f"Could not connect to {host} within {CONNECT_SECONDS} s")
        case OSError(errno=number) if isinstance(error, aiohttp.ClientConnectorError):
            why = f": {os.strerror(number)}" if number else ""
            return httpx.ConnectError(f"Could not connect to {host} on port {error.port}{why}")
        case TimeoutError():
            return httpx.ReadTimeout(f"{host} did not answer within {seconds:.4g} s")
        case ValueError():
            return httpx.LocalProtocolError(f"The request to {host} has a method, host or header that HTTP forbids")
        case _:
            return httpx.ReadError(f"{host} closed the connection early, or its answer is not valid HTTP")


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, egress: Egress) -> None:
        self._egress = egress

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in ("http", "https") or not request.url.host:
            raise httpx.UnsupportedProtocol("The address must begin with http:// or https:// and a host")
        try:
            # httpx has already turned a user and password into a header.
            url = URL(str(request.url), encoded=True).with_user(None)
        except ValueError:
            raise AddressRefused(f"The address at {request.url.host} is not valid") from None
        headers = [(name, value) for name, value in request.headers.multi_items() if name not in _FRAMING]
        if "user-agent" not in request.headers:
            headers += _USER_AGENT.items()
        timeouts = [each for each in request.extensions.get("timeout", {}).values() if each is not None]
        answer = await self._egress.fetch(
            request.method, url, headers, await request.aread(), max(timeouts, default=DEFAULT_SECONDS)
        )
        kept = [
            (name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape"))
            for name, value in answer.headers.items()
            if name.lower() not in _FRAMING and name.lower() != "content-encoding"
        ]
        return httpx.Response(answer.status, headers=kept, content=answer.body)
