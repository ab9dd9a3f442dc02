"""The model client, which prepares each call for its provider, and rate-limits and retries it."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, MutableMapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from weakref import WeakValueDictionary

from cachetools import TTLCache

from greenroom.core import jsons
from greenroom.core.concurrency import SharedLoad
from greenroom.core.errors import CouldNotRun
from greenroom.core.redaction import Redactor
from greenroom.core.spans import is_tracing
from greenroom.core.usage import NOTHING_SPENT
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound import providers, structured
from greenroom.outbound.adapters import ProviderAdapter, format_of, listing_of
from greenroom.outbound.catalog import Listing
from greenroom.outbound.clouds.advice import with_advice
from greenroom.outbound.clouds.authorizers import Authorizer, Authorizers
from greenroom.outbound.clouds.keys import secret_parts
from greenroom.outbound.egress import Egress
from greenroom.outbound.failures import Failure
from greenroom.outbound.first_call import FirstCallCheck
from greenroom.outbound.metrics import MeasuredCall, in_span
from greenroom.outbound.model_call import Call, Endpoint
from greenroom.outbound.providers.chat_completions import ChatCompletionsAdapter
from greenroom.outbound.rate_limiter import RateLimiter
from greenroom.outbound.streams.negotiation import StreamSettings
from greenroom.outbound.streams.streamed_call import StreamedCall
from greenroom.runtime.model import Completion, Model, ModelRequest, OverWindow

_BYTES_A_TOKEN = 3
"""Fewer than most text has, which leaves room in the window for the answer."""
_Prepared = MutableMapping[tuple[str, str, bool], tuple[ProviderAdapter, Listing]]
"""By a model's settings, its key, and whether it is offered tools."""
_Refused = MutableMapping[bytes, bool]
"""Digests of the schemas that a model would not take as structured output."""
_Streams = MutableMapping[tuple[str, str, bool, bool], StreamSettings]
"""By a model's settings, its key, whether it is offered tools, and whether it is given a schema."""


class Models:
    """Opens model clients. Make one for a process: it remembers how fast each company's key may go at each provider."""

    def __init__(self, egress: Egress) -> None:
        self._egress = egress
        self._limiters: WeakValueDictionary[tuple[int, str, bytes], RateLimiter] = WeakValueDictionary()
        # A rate limiter lives while a model uses it, and the latest outlive that, to span production messages.
        self._recent: deque[RateLimiter] = deque(maxlen=4096)
        # One thread loads litellm. Others would only wait for it, and they are needed for looking up names.
        self._loading = asyncio.Lock()
        # Preparing takes a trip to a thread, which each production message would otherwise pay for.
        self._prepared: _Prepared = TTLCache(1024, ttl=60)
        self._refused: _Refused = TTLCache(4096, ttl=3600)
        self._streams: _Streams = TTLCache(4096, ttl=3600)
        self._authorizers = Authorizers(egress)

    def open(self, settings: ModelSettings, key: str | None, company: int) -> Model:
        """Return a client that sends `key` to `settings.origin` and nowhere else. It is cheap, and needs no closing."""
        key = (key or "").strip()
        name = (company, settings.origin, hashlib.sha256(key.encode(errors="replace")).digest())
        if (limiter := self._limiters.get(name)) is None:
            limiter = self._limiters[name] = RateLimiter()
            self._recent.append(limiter)
        return _Client(
            egress=self._egress,
            loading=self._loading,
            prepared=self._prepared,
            refused=self._refused,
            streams=self._streams,
            limiter=limiter,
            find_authorizer=partial(self._authorizers.find, settings, key, company),
            settings=settings,
            key=key,
        )


class _Client:
    def __init__(
        self,
        egress: Egress,
        loading: asyncio.Lock,
        prepared: _Prepared,
        refused: _Refused,
        streams: _Streams,
        limiter: RateLimiter,
        find_authorizer: Callable[[], Awaitable[Authorizer]],
        settings: ModelSettings,
        key: str,
    ) -> None:
        self._egress = egress
        self._loading = loading
        self._prepared = prepared
        self._refused = refused
        self._streams = streams
        self._limiter = limiter
        self._find_authorizer = find_authorizer
        self._authorizer: Authorizer | None = None
        self._settings = settings
        self._provider = settings.provider.name
        self._key = key
        self._preparing = SharedLoad()
        self._endpoints: dict[bool, Endpoint] = {}
        """By whether the model is offered tools."""
        self._first_call = FirstCallCheck()

    def complete(self, request: ModelRequest) -> Coroutine[None, None, Completion]:
        call = self._complete(request)
        return in_span(self._provider, call) if is_tracing() else call

    async def _complete(self, request: ModelRequest) -> Completion:
        has_tools = bool(request.tools)
        call = None
        with MeasuredCall():
            try:
                endpoint = self._endpoints.get(has_tools) or await self._prepare(has_tools)
                call = self._new_call(request, endpoint)
                most_bytes = (endpoint.listing.window or 0) * _BYTES_A_TOKEN
                if request.check_window and 0 < most_bytes < len(call.outgoing.body):
                    raise OverWindow(most_bytes)
                attempt = partial(self._first_call.call, call.attempt)
                await self._first_call.let_one_go_first(self._limiter.has_answered)
                completion = await self._limiter.call(attempt, self._settings.max_concurrency, request.retry_seconds)
            except Failure as failure:
                if self._authorizer:
                    redactor = Redactor([*secret_parts(self._key), *self._authorizer.derived_secrets])
                    failure = replace(failure, reason=with_advice(redactor.text(failure.reason), self._settings))
                raise failure.could_not_run(self._key, call.wasted if call else NOTHING_SPENT) from None
            except asyncio.CancelledError:
                for listener in request.if_interrupted:
                    listener(call.wasted if call else NOTHING_SPENT)
                raise
        # Only an answer without the schema shows that the schema was at fault, rather than, say, a long prompt.
        if call.was_schema_refused:
            self._refused[self._schema_digest(request)] = True
        return replace(completion, usage=completion.usage + call.wasted) if call.wasted.tokens else completion

    def _schema_digest(self, request: ModelRequest) -> bytes:
        asked = [self._settings.cache_key, self._key, bool(request.tools), request.response_schema]
        return hashlib.sha256(jsons.dumps(asked)).digest()

    def _new_call(self, request: ModelRequest, endpoint: Endpoint) -> Call:
        sent, schema = request, request.response_schema
        if schema is not None and (
            self._schema_digest(request) in self._refused
            or not endpoint.adapter.supports_schema(schema, has_tools=bool(request.tools))
        ):
            sent = structured.in_words(request)
        if request.on_text is None:
            return Call(endpoint, sent)
        return StreamedCall(endpoint, sent, self._stream_settings(request, endpoint.listing), request.on_text)

    async def _prepare(self, has_tools: bool) -> Endpoint:
        settings, key = self._settings, self._key
        # A cloud's key can have many lines, and its authorizer checks it.
        is_readable = settings.cloud_region or (key.isascii() and key.isprintable())
        if (settings.credential and not key) or not is_readable:
            reason = f"The secret `{settings.credential}` is empty, or holds characters that no key has. Save it again"
            raise CouldNotRun("credential", reason, lasting=True)

        async def add_endpoint() -> None:
            if settings.cloud_region and self._authorizer is None:
                self._authorizer = await self._find_authorizer()
            name = (settings.cache_key, key, has_tools)
            if (prepared := self._prepared.get(name)) is None:
                listing = await asyncio.to_thread(listing_of, settings)
                prepared = self._prepared[name] = (await self._make_adapter(listing, has_tools), listing)
            self._endpoints[has_tools] = Endpoint(self._egress, *prepared, self._authorizer)

        await self._preparing.run(add_endpoint, unless=lambda: has_tools in self._endpoints)
        return self._endpoints[has_tools]

    async def _make_adapter(self, listing: Listing, has_tools: bool) -> ProviderAdapter:
        settings = self._settings
        name = format_of(settings, listing, has_tools=has_tools)
        if name == "chat":
            return ChatCompletionsAdapter(settings, self._key)
        async with self._loading:
            adapter: ProviderAdapter = await asyncio.to_thread(
                lambda: import_module(f"{providers.__name__}.{name}").Adapter(settings, self._key)
            )
        return adapter

    def _stream_settings(self, request: ModelRequest, listing: Listing) -> StreamSettings:
        has_tools = bool(request.tools)
        name = (self._settings.cache_key, self._key, has_tools, request.response_schema is not None)
        if (found := self._streams.get(name)) is None:
            api_format = format_of(self._settings, listing, has_tools=has_tools)
            found = self._streams[name] = StreamSettings.first_guess(self._settings, api_format)
        return found
