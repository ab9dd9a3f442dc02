"""A company's library: tests, and the folders that hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from unicodedata import normalize

from greenroom.core.jsons import JsonObject, dumps
from greenroom.store.base.database import Sql, new_id, storable

FOLDER = "folder"
TOP = "root"
"""Names the top of the library where a folder's id is wanted."""


@dataclass(frozen=True)
class Entry:
    id: str
    type: str
    """A test's type, or `folder`."""
    name: str
    folder_id: str | None
    folder: str | None
    """The path of the folder that holds it."""
    children_count: int
    created_by: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class Filters:
    types: Sequence[str]
    search: str = ""
    folder_id: str | None = None
    """Only what is directly in it."""


_PATHS = """
    WITH RECURSIVE paths AS (
        SELECT public_id, name AS path, ARRAY[public_id] AS ids FROM library
        WHERE company_id = $1 AND type = 'folder' AND folder_id IS NULL
        UNION ALL
        SELECT f.public_id, p.path || '/' || f.name, p.ids || f.public_id
        FROM library f JOIN paths p ON f.folder_id = p.public_id WHERE f.type = 'folder'
    )"""
_OWN = "FROM library e LEFT JOIN paths p ON p.public_id = e.folder_id WHERE e.company_id = $1"
_ENTRIES = f"""{_PATHS}
    SELECT e.id, e.public_id, e.type, e.name, e.folder_id, p.path,
           (SELECT count(*) FROM library c WHERE c.folder_id = e.public_id), e.created_by, e.created_at, e.updated_at
    {_OWN}"""


def _folded(text: str) -> str:
    return normalize("NFC", storable(text).casefold())


def _columns(name: str, test: JsonObject | None) -> tuple[str, str, str, bytes | None]:
    if test is None:
        return FOLDER, name, _folded(name), None
    return test.get("type", "script"), name, _folded(f"{name}\n{test.get('description') or ''}"), dumps(test)


async def lock(sql: Sql, company: int) -> None:
    """One change at a time, so that two moves cannot make a cycle between them."""
    await sql.execute("SELECT pg_advisory_xact_lock(hashtextextended('library', $1))", company)


async def add(sql: Sql, company: int, folder_id: str | None, name: str, test: JsonObject | None, by: str) -> str:
    """With no `test`, it is a folder."""
    public_id = new_id(FOLDER if test is None else "test")
    await sql.execute(
        """INSERT INTO library (public_id, company_id, folder_id, created_by, type, name, searched, test)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8)""",
        *(public_id, company, folder_id, by, *_columns(name, test)),
    )
    return public_id


async def rewrite(sql: Sql, entry_id: str, name: str, test: JsonObject | None) -> None:
    await sql.execute(
        "UPDATE library SET type = $2, name = $3, searched = $4, test = $5, updated_at = now() WHERE public_id = $1",
        *(entry_id, *_columns(name, test)),
    )


async def move(sql: Sql, ids: Sequence[str], folder_id: str | None) -> None:
    await sql.execute("UPDATE library SET folder_id = $2, updated_at = now() WHERE public_id = ANY($1)", ids, folder_id)


async def delete(sql: Sql, entry_id: str) -> None:
    await sql.execute("DELETE FROM library WHERE public_id = $1", entry_id)


async def find(sql: Sql, company: int, ids: Sequence[str]) -> dict[str, Entry]:
    rows = await sql.fetch(f"{_ENTRIES} AND e.public_id = ANY($2)", company, ids)
    return {row[1]: Entry(*row[1:]) for row in rows}


async def list_entries(sql: Sql, company: int, filters: Filters, after: int, limit: int) -> list[tuple[int, Entry]]:
    rows = await sql.fetch(
        f"""{_ENTRIES} AND e.id > $2 AND e.type = ANY($4) AND strpos(e.searched, $5) > 0
            AND ($6::text IS NULL OR coalesce(e.folder_id, '{TOP}') = $6) ORDER BY e.id LIMIT $3""",
        *(company, after, limit, filters.types, _folded(filters.search), filters.folder_id),
    )
    return [(row[0], Entry(*row[1:])) for row in rows]


async def folder_named(sql: Sql, company: int, within: str | None, name: str) -> str | None:
    found: str | None = await sql.fetchval(
        """SELECT public_id FROM library
           WHERE company_id = $1 AND type = 'folder' AND folder_id IS NOT DISTINCT FROM $2 AND name = $3""",
        *(company, within, name),
    )
    return found


async def lineage(sql: Sql, company: int, folder_id: str | None) -> list[str]:
    """The ids of the folders from the top down to this one."""
    return await sql.fetchval(f"{_PATHS} SELECT ids FROM paths WHERE public_id = $2", company, folder_id) or []


async def unfit_path(sql: Sql, company: int, longest: int) -> str | None:
    """A path that is too long, or that two folders share."""
    query = f"{_PATHS} SELECT path FROM paths GROUP BY path HAVING count(*) > 1 OR length(path) > $2 ORDER BY 1 LIMIT 1"
    found: str | None = await sql.fetchval(query, company, longest)
    return found


async def tests(
    sql: Sql, company: int, ids: Sequence[str], folder_id: str | None, most_bytes: int
) -> list[tuple[str | None, bytes]] | None:
    """The path and JSON of these tests, and of all under the folder, oldest first. None if they are too large."""
    rows = await sql.fetch(
        f"""{_PATHS} SELECT p.path, CASE WHEN sum(length(e.test)) OVER () <= $4 THEN e.test END
            {_OWN} AND e.type <> 'folder' AND (e.public_id = ANY($2) OR $3 = ANY(p.ids) OR $3 = '{TOP}')
            ORDER BY e.id""",
        *(company, ids, folder_id, most_bytes),
    )
    return None if rows and rows[0][1] is None else [(row[0], row[1]) for row in rows]
