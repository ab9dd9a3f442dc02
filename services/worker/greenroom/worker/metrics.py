"""The metrics and traces that a worker records for its trials."""

from collections.abc import Awaitable
from functools import cache

from prometheus_client import Counter

from greenroom.core.spans import Span, traced
from greenroom.sandbox.trial import TrialResult
from greenroom.store.base import trial_ids

trials_with = cache(Counter("greenroom_trials", "Trials that this worker ended", ["verdict"]).labels)


async def traced_trial(trial: int, playing: Awaitable[TrialResult]) -> TrialResult:
    with traced(Span("trial", {"greenroom.run": trial_ids.run_of(trial), "greenroom.trial": trial})) as span:
        result = await playing
        span.attributes["greenroom.verdict"] = result.status
        span.failed = result.status == "could_not_run"
    return result
