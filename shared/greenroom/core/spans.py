"""Tracing spans. They cost almost nothing until `operations.base.tracing` installs a recorder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field


@dataclass(slots=True)
class Span:
    """One traced operation. Its fields may change until it ends, and must never hold what a user or a model wrote."""

    name: str
    attributes: dict[str, str | int] = field(default_factory=dict)
    failed: bool = False
    parent: str | None = None
    """A W3C `traceparent`."""


Recorder = Callable[[Span], AbstractContextManager[Span]]
_recorder: Recorder = nullcontext


def is_tracing() -> bool:
    """Return whether spans are recorded. Code that runs with every model call makes none otherwise."""
    return _recorder is not nullcontext


def traced(span: Span) -> AbstractContextManager[Span]:
    return _recorder(span)


@contextmanager
def recording_with(recorder: Recorder) -> Iterator[None]:
    global _recorder
    _recorder = recorder
    try:
        yield
    finally:
        _recorder = nullcontext
