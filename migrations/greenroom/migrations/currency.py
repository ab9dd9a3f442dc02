"""Checks that a database has the schema that this version needs, without loading Alembic into a server."""

from pathlib import Path

import sqlalchemy as sa

from greenroom.store.base.database import Sql, is_migrated

LATEST = max(path.name[:4] for path in Path(__file__).with_name("versions").glob("[0-9]*.py"))


_IS_CURRENT = sa.text("SELECT max(version_num) >= :latest FROM alembic_version")


async def is_current(sql: Sql) -> bool:
    """Return whether the schema is this version's or newer, so that old processes serve on during an upgrade."""
    return await is_migrated(sql) and bool(await sql.scalar(_IS_CURRENT, latest=LATEST))
