"""Checks that the database can be reached, so that a wrong URL is not reported as a failed migration."""

import asyncio

import asyncpg

from greenroom.cli.exits import refuse
from greenroom.store.base.database import plain_url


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
