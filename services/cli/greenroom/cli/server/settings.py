"""Reads a server's settings from the `GREENROOM_*` variables, and says what is wrong with them."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from greenroom.cli.exits import refuse
from greenroom.operations.base.settings import DatabaseSettings

S = TypeVar("S", bound=DatabaseSettings)

_SCHEMES = {
    "database_url": ("postgresql://", "postgres://", "postgresql+asyncpg://"),
    "redis_url": ("redis://", "rediss://", "unix://"),
}


def read_settings(kind: type[S], **options: Any) -> S:
    """Return the settings, in which an option that is not None overrides its variable.

    If any variable is bad, this exits with a line that names it and never shows its value.
    """
    try:
        settings = kind(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        refuse("\n".join(dict.fromkeys(_explain(kind, fault) for fault in error.errors())))
    for name, schemes in _SCHEMES.items():
        if name in kind.model_fields and not getattr(settings, name).startswith(schemes):
            refuse(_format_error(kind, name, "is not valid"))
    return settings


def _explain(kind: type[DatabaseSettings], fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        problem = "is not set"
    elif fault["type"] == "value_error":  # a validator's own words might quote the value
        problem = "is not valid"
    else:
        problem = f"is not valid ({fault['msg']})"
    return _format_error(kind, str(fault["loc"][0]), problem)


def _format_error(kind: type[DatabaseSettings], name: str, problem: str) -> str:
    return f"GREENROOM_{name.upper()} {problem}. {kind.model_fields[name].description or ''}".rstrip()
