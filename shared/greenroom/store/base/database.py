"""The connection pool. Queries are plain SQL on asyncpg; `tables` describes the schema for migrations."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import asyncpg

from greenroom.core.jsons import dumps, loads

if TYPE_CHECKING:
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]

Row: TypeAlias = asyncpg.Record

HEALTH_SECONDS = 2
"""How long a readiness check or a scrape waits for Postgres."""

FROZEN_SECONDS = 10
"""How long a process may stay silent inside a transaction."""

UNREACHABLE = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,  # On a connection that Postgres has just ended, before its socket is seen to close.
)
"""What is raised while Postgres is down, restarting or full, or has dropped the connection."""


class Sql(Protocol):
    """The pool, where each statement commits by itself, or one transaction."""

    async def execute(self, query: str, /, *args: Any) -> str: ...

    async def executemany(self, query: str, rows: list[Any], /) -> None: ...
    async def fetch(self, query: str, /, *args: Any) -> list[Row]: ...
    async def fetchrow(self, query: str, /, *args: Any) -> Row | None: ...
    async def fetchval(self, query: str, /, *args: Any) -> Any: ...


async def _prepare(connection: "asyncpg.Connection[Row]") -> None:
    await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=lambda v: dumps(v).decode(), decoder=loads)


async def _no_reset(_: "asyncpg.Connection[Row]") -> None:
    """No query leaves session state behind, so the pool's round trip to clear it is saved."""


def plain_url(url: str) -> str:
    return url.replace("postgresql+asyncpg://", "postgresql://", 1)


@asynccontextmanager
async def open_pool(url: str, connections: int) -> AsyncIterator["Pool"]:
    """It connects on first use, so a process can start before Postgres does."""
    pool = await asyncpg.create_pool(
        plain_url(url),
        min_size=0,
        max_size=connections,
        init=_prepare,
        reset=_no_reset,
        timeout=5,
        statement_cache_size=512,
        # A process that freezes inside a transaction must not hold its locks for ever.
        server_settings={
            "application_name": "greenroom",
            "jit": "off",
            "idle_in_transaction_session_timeout": f"{FROZEN_SECONDS}s",
        },
    )
    try:
        yield pool
    finally:
        pool.terminate()


@asynccontextmanager
async def transaction(pool: "Pool") -> AsyncIterator[Sql]:
    async with pool.acquire() as connection, connection.transaction():
        yield connection


async def end_frozen_transactions(sql: Sql, seconds: float = FROZEN_SECONDS) -> None:
    """Postgres's own timeout runs only between statements, and a process can freeze in the middle of one."""
    await sql.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = current_database() AND usename = current_user AND application_name = 'greenroom'
             AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
             AND state_change < now() - make_interval(secs => $1)""",
        seconds,
    )


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


def storable(text: str) -> str:
    """Text that a `text` or `jsonb` column takes: NUL and half a surrogate pair become `?`."""
    return text.replace("\0", "?").encode(errors="replace").decode()


async def is_migrated(sql: Sql) -> bool:
    return bool(await sql.fetchval("SELECT to_regclass('alembic_version') IS NOT NULL"))
