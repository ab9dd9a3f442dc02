"""Reads a server's `GREENROOM_*` variables, and says what is wrong with them."""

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
    """An option that is not None wins over its variable. Exits with a line for each bad variable, never its value."""
    try:
        settings = kind(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        refuse("\n".join(dict.fromkeys(_explain(kind, fault) for fault in error.errors())))
    for name, schemes in _SCHEMES.items():
        if name in kind.model_fields and not getattr(settings, name).startswith(schemes):
            refuse(_line(kind, name, "is not valid"))
    return settings


def _explain(kind: type[DatabaseSettings], fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        wrong = "is not set"
    elif fault["type"] == "value_error":  # a validator's own words might quote the value
        wrong = "is not valid"
    else:
        wrong = f"is not valid ({fault['msg']})"
    return _line(kind, str(fault["loc"][0]), wrong)


def _line(kind: type[DatabaseSettings], name: str, wrong: str) -> str:
    return f"GREENROOM_{name.upper()} {wrong}. {kind.model_fields[name].description or ''}".rstrip()
