"""The audit log. An entry is written in the transaction of the change that it records."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.core.jsons import JsonObject
from greenroom.store.database import Sql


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


async def list_entries(sql: Sql, company: int, before: int, limit: int) -> list[tuple[int, AuditEntry]]:
    rows = await sql.fetch(
        """SELECT id, actor, key_id, action, subject, facts, created_at FROM audit
           WHERE company_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3""",
        *(company, before, limit),
    )
    return [(row[0], AuditEntry(*row[1:])) for row in rows]
