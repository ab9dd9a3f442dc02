"""Whether the operator has stopped all testing."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.store.base.database import Sql, storable


@dataclass(frozen=True, slots=True)
class Maintenance:
    enabled: bool = False
    reason: str | None = None
    since: datetime | None = None


async def current(sql: Sql) -> Maintenance:
    return Maintenance(*(await sql.fetchrow("SELECT enabled, reason, since FROM maintenance") or ()))


async def begin(sql: Sql, reason: str | None) -> None:
    await sql.execute(
        "INSERT INTO maintenance (enabled, reason) VALUES (true, $1) ON CONFLICT (enabled) DO UPDATE SET reason = $1",
        reason and storable(reason),
    )


async def end(sql: Sql) -> None:
    await sql.execute("DELETE FROM maintenance")
