"""Reads a server's settings from the `GREENROOM_*` variables, and says what is wrong with them."""

import asyncio
from typing import Any, TypeVar

import asyncpg
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from greenroom.cli.exits import refuse
from greenroom.operations.base.settings import DatabaseSettings
from greenroom.store.base.database import plain_url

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


def _why_unreachable(url: str) -> str | None:
    """Return why Postgres cannot be reached, or None if it can. The reason never holds the password."""

    async def connect() -> None:
        await (await asyncpg.connect(plain_url(url))).close()

    try:
        asyncio.run(connect())
    except ValueError:  # its message may quote a part of the password
        return "the URL is malformed. Percent-encode any of @ : / ? # in its password."
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        return str(error) or type(error).__name__
    return None


def require_database(url: str) -> None:
    if why := _why_unreachable(url):
        refuse(f"Cannot connect to the database that GREENROOM_DATABASE_URL names: {why}")
