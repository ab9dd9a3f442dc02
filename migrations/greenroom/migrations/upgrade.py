"""Brings a database up to this version's schema."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import asyncpg
from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, NullPool, text
from sqlalchemy.ext.asyncio import create_async_engine

from greenroom.store.base.database import plain_url

T = TypeVar("T")

_ONE_AT_A_TIME = text("SELECT pg_advisory_xact_lock(hashtext('greenroom migrations'))")


def with_alembic(database_url: str, work: Callable[[Config], T]) -> T:
    """Run alembic commands in one transaction. Processes that start together take turns."""

    def configured(connection: Connection) -> T:
        connection.execute(_ONE_AT_A_TIME)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "greenroom.migrations:.")
        return work(config)

    async def connected() -> T:
        # asyncpg reads the URL itself, so that it means here what it means to the servers.
        engine = create_async_engine(
            "postgresql+asyncpg://", poolclass=NullPool, async_creator=lambda: asyncpg.connect(plain_url(database_url))
        )
        async with engine.begin() as connection:
            return await connection.run_sync(configured)

    return asyncio.run(connected())


def upgrade(database_url: str, revision: str = "head") -> None:
    with_alembic(database_url, lambda config: command.upgrade(config, revision))
