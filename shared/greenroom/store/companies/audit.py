"""The audit log. An entry is written in the transaction of the change that it records."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.core.jsons import JsonObject
from greenroom.store.base.database import Sql


@dataclass(frozen=True)
class AuditEntry:
    actor: str
    key_id: str | None
    action: str
    subject: str
    facts: JsonObject
    created_at: datetime


async def add_entry(
    sql: Sql, company: int, actor: str, key_id: str | None, action: str, subject: str, facts: JsonObject
) -> None:
    await sql.execute(
        "INSERT INTO audit (company_id, actor, key_id, action, subject, facts) VALUES ($1, $2, $3, $4, $5, $6)",
        *(company, actor, key_id, action, subject, facts),
    )


@dataclass(frozen=True, slots=True)
class AuditFilter:
    action: str | None = None
    """Whole, as `release.published`, or its noun alone, as `release`."""
    actor: str | None = None
    key_id: str | None = None
    subject: str | None = None
    since: datetime | None = None
    until: datetime | None = None


async def list_entries(
    sql: Sql, company: int, wanted: AuditFilter, before: int, limit: int
) -> list[tuple[int, AuditEntry]]:
    rows = await sql.fetch(
        """SELECT id, actor, key_id, action, subject, facts, created_at FROM audit
           WHERE company_id = $1 AND id < $2 AND ($4::text IS NULL OR $4 IN (action, split_part(action, '.', 1)))
             AND ($5::text IS NULL OR actor = $5) AND ($6::text IS NULL OR key_id = $6)
             AND ($7::text IS NULL OR subject = $7)
             AND ($8::timestamptz IS NULL OR created_at >= $8) AND ($9::timestamptz IS NULL OR created_at < $9)
           ORDER BY id DESC LIMIT $3""",
        *(company, before, limit, wanted.action, wanted.actor, wanted.key_id, wanted.subject),
        *(wanted.since, wanted.until),
    )
    return [(row[0], AuditEntry(*row[1:])) for row in rows]
