"""Queries on tests, tools and agents as ElevenLabs' clients sent them. They can hold headers, so they are encrypted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.store.base.database import Row, Sql, from_row
from greenroom.store.base.expressions import constant, is_any_of
from greenroom.store.base.vault import Vault
from greenroom.store.library.library import FOLDER, TEST_IF_ALL_FIT
from greenroom.store.tables.agents import agents
from greenroom.store.tables.elevenlabs import convai_objects
from greenroom.store.tables.library import library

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
    """What it was last translated to. If Greenroom's own object differs from this, someone has edited it."""


_objects = convai_objects.c
_ALL_OF_KIND = (
    sa.select(convai_objects)
    .where(
        _objects.company_id == bindparam("company"),
        _objects.kind == bindparam("kind"),
        _objects.id > bindparam("after"),
    )
    .order_by(_objects.id)
    .limit(bindparam("limit"))
)
_BY_IDS = _ALL_OF_KIND.where(is_any_of(_objects.public_id, "ids"))
_LIBRARY_TESTS = sa.select(library.c.public_id, TEST_IF_ALL_FIT).where(
    library.c.company_id == bindparam("company"),
    is_any_of(library.c.public_id, "ids"),
    library.c.type != constant(FOLDER),
)


@dataclass(frozen=True, slots=True)
class Repository:
    """Reads and writes one company's objects."""

    sql: Sql
    vault: Vault
    company: int

    async def find(
        self, kind: Kind, ids: Sequence[str] | None = None, after: int = -1, limit: int | None = None
    ) -> dict[str, StoredObject]:
        """Return the objects with these ids, or with no `ids` all of the kind, oldest first."""
        if ids is None:
            rows = await self.sql.all(_ALL_OF_KIND, company=self.company, kind=kind, after=after, limit=limit)
        else:
            rows = await self.sql.all(_BY_IDS, company=self.company, kind=kind, after=after, limit=limit, ids=ids)
        return {row["public_id"]: self._object_from(row) for row in rows}

    def _object_from(self, row: Row) -> StoredObject:
        sent, made = loads(self.vault.open(row["content"]))
        return from_row(StoredObject, row, id=row["public_id"], position=row["id"], sent=sent, made=made)

    async def put(self, kind: Kind, public_id: str, sent: JsonObject, made: JsonObject, by: str) -> None:
        agent = sa.select(agents.c.id).where(agents.c.company_id == self.company, agents.c.name == public_id)
        new = insert(convai_objects).values(
            company_id=self.company,
            kind=kind,
            public_id=public_id,
            content=self.vault.seal(dumps([sent, made])),
            created_by=by,
            test_id=public_id if kind == "test" else None,
            agent_id=agent.scalar_subquery() if kind == "agent" else None,
        )
        await self.sql.execute(
            new.on_conflict_do_update(
                index_elements=[_objects.public_id],
                set_={"content": new.excluded.content, "updated_at": func.now()},
                where=_objects.company_id == self.company,
            )
        )

    async def delete(self, public_id: str) -> None:
        await self.sql.execute(
            convai_objects.delete().where(_objects.company_id == self.company, _objects.public_id == public_id)
        )

    async def library_tests(self, ids: Sequence[str], most_bytes: int) -> dict[str, JsonObject] | None:
        """Return the library's tests with these ids as they are now, or None if they are too large."""
        rows = await self.sql.all(_LIBRARY_TESTS, company=self.company, ids=ids, most_bytes=most_bytes)
        return None if rows and rows[0]["test"] is None else {row["public_id"]: loads(row["test"]) for row in rows}
