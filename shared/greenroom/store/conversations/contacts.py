"""The people who write to a company's agents."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.core.jsons import JsonObject
from greenroom.store.base.database import Sql


@dataclass(frozen=True)
class StoredContact:
    id: str
    name: str | None
    attributes: JsonObject
    created_at: datetime


async def find_contact(sql: Sql, company: int, contact_id: str) -> StoredContact | None:
    query = "SELECT id, name, attributes, created_at FROM contacts WHERE company_id = $1 AND id = $2"
    row = await sql.fetchrow(query, company, contact_id)
    return StoredContact(*row) if row else None


async def delete_contact(sql: Sql, company: int, contact_id: str) -> bool:
    """Their conversations and turns go with them. False if there was nobody."""
    query = "DELETE FROM contacts WHERE company_id = $1 AND id = $2 RETURNING true"
    return bool(await sql.fetchval(query, company, contact_id))
