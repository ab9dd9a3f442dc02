"""Tests, tools and agents as ElevenLabs' clients sent them. They are sealed, since they can hold header values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault

Kind = Literal["test", "tool", "agent"]


@dataclass(frozen=True, slots=True)
class StoredObject:
    id: str
    position: int
    created_by: str
    created_at: datetime
    updated_at: datetime
    sent: JsonObject
    made: JsonObject
    """What it was last translated to. Where the native object differs from this, someone has edited that."""


@dataclass(frozen=True, slots=True)
class Repository:
    """One company's objects."""

    sql: Sql
    vault: Vault
    company: int

    async def find(
        self, kind: Kind, ids: Sequence[str] | None = None, after: int = -1, limit: int | None = None
    ) -> dict[str, StoredObject]:
        """Oldest first. With no `ids`, all of the kind."""
        rows = await self.sql.fetch(
            """SELECT public_id, id, created_by, created_at, updated_at, content FROM convai_objects
               WHERE company_id = $1 AND kind = $2 AND ($3::text[] IS NULL OR public_id = ANY($3)) AND id > $4
               ORDER BY id LIMIT $5""",
            *(self.company, kind, ids, after, limit),
        )
        return {row[0]: StoredObject(*row[:5], *loads(self.vault.open(row[5]))) for row in rows}

    async def put(self, kind: Kind, public_id: str, sent: JsonObject, made: JsonObject, by: str) -> None:
        await self.sql.execute(
            """INSERT INTO convai_objects (company_id, kind, public_id, content, created_by, test_id, agent_id)
               VALUES ($1, $2, $3, $4, $5, CASE WHEN $2 = 'test' THEN $3 END,
                       (SELECT id FROM agents WHERE $2 = 'agent' AND company_id = $1 AND name = $3))
               ON CONFLICT (public_id) DO UPDATE SET content = $4, updated_at = now()
               WHERE convai_objects.company_id = $1""",
            *(self.company, kind, public_id, self.vault.seal(dumps([sent, made])), by),
        )

    async def delete(self, public_id: str) -> None:
        query = "DELETE FROM convai_objects WHERE company_id = $1 AND public_id = $2"
        await self.sql.execute(query, self.company, public_id)

    async def library_tests(self, ids: Sequence[str], most_bytes: int) -> dict[str, JsonObject] | None:
        """The library's tests of these ids, as they are now. None if they are too large."""
        rows = await self.sql.fetch(
            """SELECT public_id, CASE WHEN sum(length(test)) OVER () <= $3 THEN test END FROM library
               WHERE company_id = $1 AND public_id = ANY($2) AND type <> 'folder'""",
            *(self.company, ids, most_bytes),
        )
        return None if rows and rows[0][1] is None else {row[0]: loads(row[1]) for row in rows}
