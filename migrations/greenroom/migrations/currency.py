"""Whether a database has the schema that this version needs. It does not load Alembic, which a server can spare."""

from pathlib import Path

from greenroom.store.base.database import Sql, is_migrated

LATEST = max(path.name[:4] for path in Path(__file__).with_name("versions").glob("[0-9]*.py"))


async def is_current(sql: Sql) -> bool:
    """A newer schema will do, so that old processes serve on while an upgrade rolls out."""
    newest = "SELECT max(version_num) >= $1 FROM alembic_version"
    return await is_migrated(sql) and bool(await sql.fetchval(newest, LATEST))
