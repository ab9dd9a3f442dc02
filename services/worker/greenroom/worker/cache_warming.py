"""Decides what a run's trials share in a provider's prompt cache, and lets one call write it before the others go.

A provider's entry can be read only once the answer to the call that writes it has begun. Calls that leave together
would each pay for a write. Workers agree through Redis on which call goes first; without Redis, each sends its own.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import sha256
from time import monotonic

from greenroom.core.concurrency import SharedLoad
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.operations.base.services import Services
from greenroom.outbound.prompt_cache import FEWEST_TOKENS, PromptCache, characters_in, content_of
from greenroom.runtime.cache_hints import Prefix
from greenroom.runtime.model import Completion, Model, ModelRequest
from greenroom.store.base import trial_ids
from greenroom.store.runs import cache_claims

playing_trial: ContextVar[int] = ContextVar("playing_trial")
"""The key of the trial that the current task plays."""

_MOST_WAIT_SECONDS = 30
"""How long a call waits for another to write their prefix. It then goes, and pays for a write of its own."""
_POLL_SECONDS = 0.05
_LIFE_SECONDS = 240
"""How long an entry is counted on after its last use. Providers keep one for at least five minutes."""


@dataclass(slots=True)
class _SharedPrefix:
    writing: asyncio.Lock
    warm_until: float = 0.0

    @property
    def is_warm(self) -> bool:
        return monotonic() < self.warm_until


class WarmingModel:
    """One run's client of a model. A call whose prompt is too short to cache passes straight through."""

    def __init__(self, model: Model, settings: ModelSettings, services: Services, company: int) -> None:
        self._model, self._settings, self._services = model, settings, services
        self._owner = f"{company} {settings.cache_key}".encode()
        self._loading = SharedLoad()
        self._cache: PromptCache | None = None
        self._run: cache_claims.RunShape | None = None
        self._sightings: dict[str, int] = {}
        """How many conversations have begun with each prefix that may be shared."""
        self._prefixes: dict[str, _SharedPrefix] = {}

    def complete(self, request: ModelRequest) -> Coroutine[None, None, Completion]:
        has_no_cache = self._run is not None and self._cache is None
        if has_no_cache or characters_in(request, Prefix(len(request.messages))) < FEWEST_TOKENS:
            return self._model.complete(request)
        return self._complete_when_warm(request)

    async def _complete_when_warm(self, request: ModelRequest) -> Completion:
        if self._run is None:
            await self._loading.run(self._load, unless=lambda: self._run)
        assert self._run
        if self._cache is None:
            return await self._model.complete(request)
        shared, names = self._find_shared(request, self._cache, self._run)
        request = replace(request, cache=request.cache._replace(shared=shared))
        async with AsyncExitStack() as claims:
            if cold := [name for name in names if not self._prefixes[name].is_warm]:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_MOST_WAIT_SECONDS):
                        for name in cold:
                            await self._wait_or_claim(name, claims)
            completion = await self._model.complete(request)
            for name in names:
                self._prefixes[name].warm_until = monotonic() + _LIFE_SECONDS
            return completion

    async def _load(self) -> None:
        self._cache = await asyncio.to_thread(PromptCache.of, self._settings)
        self._run = await cache_claims.shape_of(self._services.db, trial_ids.run_of(playing_trial.get()))

    def _find_shared(
        self, request: ModelRequest, cache: PromptCache, run: cache_claims.RunShape
    ) -> tuple[list[Prefix], list[str]]:
        """Return the prefixes that other trials send too, and the names of those that are worth waiting for."""
        hints = request.cache
        shared = set(hints.shared if run.has_several_trials else ())
        if hints.maybe_shared:
            name = self._name_of(content_of(request, hints.maybe_shared))
            seen = self._sightings[name] = self._sightings.get(name, 0) + hints.is_first
            if seen > 1:
                shared.add(hints.maybe_shared)
        if hints.in_repeats and trial_ids.position_of(playing_trial.get()) in run.repeated_positions:
            shared.add(hints.in_repeats)
        marked, names, size_before = [], [], 0
        for prefix in sorted(shared):
            content = content_of(request, prefix)
            if cache.is_worth_waiting_for(len(content) - size_before):
                names.append(name := self._name_of(content))
                self._prefixes.setdefault(name, _SharedPrefix(asyncio.Lock()))
                size_before = len(content)
            elif names and prefix == hints.in_repeats and prefix != hints.maybe_shared and prefix not in hints.shared:
                continue  # It adds too little to wait for, and repeats that leave together would each write it.
            marked.append(prefix)
        return marked, names

    def _name_of(self, content: bytes) -> str:
        return sha256(self._owner + content).hexdigest()

    async def _wait_or_claim(self, name: str, claims: AsyncExitStack) -> None:
        """Return once the prefix is warm, or this call is the one to write it. Closing `claims` ends the claim."""
        prefix, redis = self._prefixes[name], self._services.signals.redis
        async with AsyncExitStack() as held:
            await held.enter_async_context(prefix.writing)
            while not prefix.is_warm:
                state = await cache_claims.claim(redis, name, _MOST_WAIT_SECONDS)
                if state == "claimed":
                    held.push_async_callback(self._end_claim, name)
                    claims.push_async_exit(held.pop_all())
                    return
                if state == "warm":
                    prefix.warm_until = monotonic() + _MOST_WAIT_SECONDS
                else:
                    await asyncio.sleep(_POLL_SECONDS)

    async def _end_claim(self, name: str) -> None:
        warm_seconds = _LIFE_SECONDS if self._prefixes[name].is_warm else 0
        await cache_claims.end_claim(self._services.signals.redis, name, warm_seconds)
