"""Tags: movable names for an agent's releases and snapshots. Changes are made with the agent locked."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.store.base.database import Sql


@dataclass(frozen=True)
class Tag:
    name: str
    content_hash: str
    release_id: str | None
    """None where the tag was put on a snapshot, as is `release_number`."""
    release_number: int | None
    tagged_by: str
    updated_at: datetime


_TAGS = """
    SELECT t.id, t.name, s.content_hash, r.public_id, r.number, t.tagged_by, t.updated_at
    FROM tags t JOIN snapshots s ON s.id = t.snapshot_id
    LEFT JOIN releases r ON r.agent_id = t.agent_id AND r.number = t.release_number
    WHERE t.agent_id = $1"""


async def find_tag(sql: Sql, agent: int, name: str) -> Tag | None:
    row = await sql.fetchrow(f"{_TAGS} AND t.name = $2", agent, name)
    return Tag(*row[1:]) if row else None


async def list_tags(sql: Sql, agent: int, after: int, limit: int) -> list[tuple[int, Tag]]:
    rows = await sql.fetch(f"{_TAGS} AND t.id > $2 ORDER BY t.id LIMIT $3", agent, after, limit)
    return [(row[0], Tag(*row[1:])) for row in rows]


async def put_tag(sql: Sql, agent: int, name: str, snapshot: int, release_number: int | None, by: str) -> None:
    await sql.execute(
        """INSERT INTO tags (agent_id, name, snapshot_id, release_number, tagged_by) VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (agent_id, name)
           DO UPDATE SET snapshot_id = $3, release_number = $4, tagged_by = $5, updated_at = now()""",
        *(agent, name, snapshot, release_number, by),
    )


async def delete_tag(sql: Sql, agent: int, name: str) -> None:
    await sql.execute("DELETE FROM tags WHERE agent_id = $1 AND name = $2", agent, name)
