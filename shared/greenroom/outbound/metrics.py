"""Records metrics and a tracing span for each model call."""

from collections.abc import Awaitable
from functools import cache
from time import monotonic

from prometheus_client import Counter, Histogram

from greenroom.core.errors import CouldNotRun
from greenroom.core.spans import Span, traced
from greenroom.runtime.model import Completion

_CALLS = Counter("greenroom_model_calls", "Model calls that this process made", ["outcome"])
_calls_with = cache(_CALLS.labels)
_SECONDS = Histogram(
    "greenroom_model_call_seconds",
    "How long model calls took, with their rate limiting and retries",
    buckets=(0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
)


def _outcome_of(error: BaseException | None) -> str:
    if error is None:
        return "answered"
    if isinstance(error, CouldNotRun):
        return error.cause
    return "platform" if isinstance(error, Exception) else "interrupted"


class MeasuredCall:
    """A block that makes one model call. It counts the call's outcome and time."""

    def __enter__(self) -> None:
        self._began = monotonic()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        _calls_with(_outcome_of(error)).inc()
        _SECONDS.observe(monotonic() - self._began)


async def in_span(provider: str, call: Awaitable[Completion]) -> Completion:
    with traced(Span("model call", {"gen_ai.provider.name": provider, "greenroom.outcome": "answered"})) as span:
        try:
            return await call
        except BaseException as error:
            span.attributes["greenroom.outcome"], span.failed = _outcome_of(error), isinstance(error, Exception)
            raise
