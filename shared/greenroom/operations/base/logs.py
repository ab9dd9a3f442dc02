"""This module sets up logging: one JSON object a line, on standard error.

An exception's text is never logged, since it may quote a secret or a message.
"""

import logging
import sys
import traceback
from collections.abc import Iterator
from types import TracebackType

import structlog
from structlog.typing import EventDict, WrappedLogger

from greenroom.core.jsons import JsonObject

_MAX_CAUSES = 10


def request_id() -> str | None:
    """Return the id of the request that is being answered."""
    return structlog.contextvars.get_contextvars().get("request_id")


def log_run_queued(run_id: str) -> None:
    """Log that a run was queued. The line has the request's id too, and so leads from a request to its run."""
    structlog.get_logger().info("run queued", run_id=run_id)


def _describe_exception(error: BaseException) -> Iterator[JsonObject]:
    """Yield the error and its causes, each as a type, a code and places in the source."""
    waiting = [error]
    for _ in range(_MAX_CAUSES):
        error = waiting.pop(0)
        frames = traceback.walk_tb(error.__traceback__)
        yield {
            "type": f"{type(error).__module__}.{type(error).__qualname__}",
            "code": error.errno if isinstance(error, OSError) else getattr(error, "sqlstate", None),
            "frames": [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames],
        }
        if isinstance(error, BaseExceptionGroup):
            waiting += error.exceptions
        elif cause := error.__cause__ or error.__context__:
            waiting.append(cause)
        if not waiting:
            return


def _without_exception_text(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    given = event.pop("exc_info", None)
    error = sys.exception() if given is True else given[1] if isinstance(given, tuple) else given
    if isinstance(error, BaseException):
        event["exception"] = list(_describe_exception(error))
    return event


def _without_library_text(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Replace a library's message, which may hold a URL, a body or an exception.

    The first line of uvicorn's is kept, since it says why the server cannot listen.
    """
    record: logging.LogRecord = event["_record"]
    text = event["event"].partition("\n")[0] if record.name == "uvicorn.error" else "a library reported a problem"
    return {**event, "event": text, "logger": record.name, "at": f"{record.pathname}:{record.lineno}"}


def _log_crash(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
    structlog.get_logger().critical("the process failed", exc_info=error)


def configure_logs(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _without_exception_text,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=[_without_library_text, *shared]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = _log_crash
