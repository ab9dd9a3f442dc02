"""Opens connections to Postgres, either directly or through a pooler such as PgBouncer.

Behind a pooler each transaction may get another of the server's sessions, so nothing may be kept in one: statements
are not prepared under a name, and settings last for one transaction. A direct connection keeps both, which is faster.
"""

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import asyncpg
from asyncpg.connection import LoggedQuery

from greenroom.core.jsons import dumps, loads
from greenroom.store.base.urls import PostgresAddress

APPLICATION_NAME = "greenroom"

FROZEN_SECONDS = 10
"""How long a process may stay silent inside a transaction, and so hold its locks."""

# PgBouncer refuses most settings as start-up parameters, so they are set by a statement.
_SETTINGS = {
    "application_name": APPLICATION_NAME,
    "jit": "off",
    "idle_in_transaction_session_timeout": f"{FROZEN_SECONDS}s",
}
_SET_FOR_SESSION = "SELECT " + ", ".join(f"set_config('{name}', '{value}', false)" for name, value in _SETTINGS.items())
SET_FOR_TRANSACTION = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in _SETTINGS.items())

# Postgres's default compression takes about a fifth of the time that it spends on a run. Not every server has LZ4.
_PREFER_LZ4 = """
    SELECT set_config(name, 'lz4', false) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)"""


class Misconfigured(asyncpg.InterfaceError):
    """The server answers, but cannot be used until the operator changes it or the URL. The message says how."""


class Connection(asyncpg.Connection):
    """A connection that knows whether it goes through a pooler."""

    behind_pooler = False
    _last_statement_failed = False

    def note_outcome(self, statement: LoggedQuery) -> None:
        self._last_statement_failed = statement.exception is not None

    async def finish_failed_statement(self) -> None:
        """End the implicit transaction of a statement that was parsed, and then cancelled or given a bad argument.

        Otherwise it would keep one of the pooler's sessions, and the next statement would get its stale `now()`.
        """
        if self._last_statement_failed:
            await self.execute("SELECT")


async def connect(address: PostgresAddress) -> Connection:
    """Open a connection that is ready for Greenroom's statements."""
    async with asyncio.timeout(address.connect_seconds):
        connection = await _open(address, statement_cache_size=512)
        with _closing_on_failure(connection):
            # A pooler makes up the process id that it gives its client.
            is_direct = f"pg_backend_pid() = {connection.get_server_pid()}"
            if await connection.execute(f"{_SET_FOR_SESSION} WHERE {is_direct}") == "SELECT 1":
                await connection.execute(_PREFER_LZ4)
                return connection
            await _require_transactions(connection)
            await connection.close()
        # The cache's size is fixed once a connection is open.
        connection = await _open(address, statement_cache_size=0)
        connection.behind_pooler = True
        connection.add_query_logger(connection.note_outcome)
        return connection


async def _open(address: PostgresAddress, statement_cache_size: int) -> Connection:
    try:
        connection: Connection = await asyncpg.connect(
            address.dsn,
            connection_class=Connection,
            timeout=address.connect_seconds,
            statement_cache_size=statement_cache_size,
            server_settings={"application_name": APPLICATION_NAME},
        )
    except ssl.SSLCertVerificationError as error:
        raise Misconfigured(
            f"its TLS certificate could not be verified ({error.verify_message}). "
            "Use the host name that is in the certificate, and give its CA's file as `sslrootcert` in the URL."
        ) from None
    except asyncpg.PostgresConnectionError as error:
        if "unsupported startup parameter" in str(error):
            raise Misconfigured(f"PgBouncer says: {error}. Take it out of the URL, and use ALTER ROLE … SET.") from None
        raise
    with _closing_on_failure(connection):
        await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=_encode_json, decoder=loads)
    return connection


def _encode_json(value: Any) -> str:
    return dumps(value).decode()


async def _require_transactions(connection: Connection) -> None:
    try:
        await connection.execute("BEGIN")
        await connection.execute("COMMIT")
    except asyncpg.PostgresConnectionError as error:
        if "statement pooling" in str(error):
            raise Misconfigured(
                "PgBouncer's `pool_mode` is statement, which allows no transactions. Set it to transaction or session."
            ) from None
        raise


@contextmanager
def _closing_on_failure(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.terminate()
        raise
