"""Agents and their snapshots. Everything that hangs off an agent is reached through `find_agent`, which scopes it."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.core.errors import NotFound
from greenroom.document.snapshots.snapshot import FORMAT, Snapshot
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql


@dataclass(frozen=True, slots=True)
class StoredAgent:
    id: int
    name: str
    display_name: str | None
    log_level: str
    published_check: int
    created_at: datetime
    draft: int | None
    """A snapshot's id, as is `live`."""
    draft_hash: str | None
    live: int | None
    live_hash: str | None
    live_test_count: int | None
    live_release_id: str | None
    live_release_number: int | None


_AGENTS = """
    SELECT a.id, a.name, a.display_name, a.log_level, a.published_check, a.created_at,
           d.id, d.content_hash, l.id, l.content_hash, l.test_count, r.public_id, r.number
    FROM agents a
    LEFT JOIN snapshots d ON d.id = a.draft_id
    LEFT JOIN releases r ON r.id = a.live_id
    LEFT JOIN snapshots l ON l.id = r.snapshot_id
    WHERE a.company_id = $1"""


async def find_agent(sql: Sql, company: int, name: str, *, lock: bool = False) -> StoredAgent | None:
    """With `lock`, nobody else can save, publish or start a run until the transaction ends."""
    if lock:
        # A statement of its own: one that waited for the lock would join rows from before the wait.
        await sql.execute("SELECT FROM agents WHERE company_id = $1 AND name = $2 FOR NO KEY UPDATE", company, name)
    row = await sql.fetchrow(f"{_AGENTS} AND a.name = $2", company, name)
    return StoredAgent(*row) if row else None


async def list_agents(sql: Sql, company: int, after: int, limit: int) -> list[StoredAgent]:
    rows = await sql.fetch(f"{_AGENTS} AND a.id > $2 ORDER BY a.id LIMIT $3", company, after, limit)
    return [StoredAgent(*row) for row in rows]


async def add_agent_if_new(sql: Sql, company: int, name: str) -> bool:
    query = "INSERT INTO agents (company_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await sql.fetchval(query, company, name))


async def add_snapshot(sql: Sql, agent: int, snapshot: Snapshot, sealed_headers: bytes | None) -> int:
    """The id of the agent's one snapshot with this hash. Call it with the agent locked."""
    known: int | None = await find_snapshot(sql, agent, snapshot.content_hash)
    return known or int(
        await sql.fetchval(
            """INSERT INTO snapshots (agent_id, content_hash, format, agent_part, suite_part, headers, test_count)
               VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id""",
            *(agent, snapshot.content_hash, FORMAT, snapshot.agent_part, snapshot.suite_part),
            *(sealed_headers, snapshot.test_count),
        )
    )


async def find_snapshot(sql: Sql, agent: int, content_hash: str) -> int | None:
    query = "SELECT id FROM snapshots WHERE agent_id = $1 AND content_hash = $2"
    found: int | None = await sql.fetchval(query, agent, content_hash)
    return found


async def agent_part(sql: Sql, snapshot: int) -> tuple[bytes, bytes | None] | None:
    """The agent part and its sealed headers, unless the agent has been deleted."""
    row = await sql.fetchrow("SELECT agent_part, headers FROM snapshots WHERE id = $1", snapshot)
    return (row[0], row[1]) if row else None


async def suite_part(sql: Sql, snapshot: int) -> bytes:
    return await sql.fetchval("SELECT suite_part FROM snapshots WHERE id = $1", snapshot) or b"{}"


async def set_draft(sql: Sql, agent: int, snapshot: int, by: str) -> None:
    await sql.execute(
        """WITH marked AS (UPDATE snapshots SET drafted_at = clock_timestamp(), drafted_by = $3 WHERE id = $2)
           UPDATE agents SET draft_id = $2 WHERE id = $1""",
        *(agent, snapshot, by),
    )


async def set_published_check(sql: Sql, agent: int, run: int) -> None:
    await sql.execute("UPDATE agents SET published_check = greatest(published_check, $2) WHERE id = $1", agent, run)


async def set_details(sql: Sql, agent: int, display_name: str | None, log_level: str) -> None:
    await sql.execute(
        "UPDATE agents SET display_name = $2, log_level = $3 WHERE id = $1", agent, display_name, log_level
    )


async def unfinished_runs(sql: Sql, agent: int) -> list[int]:
    """The latest first, so that ending them in this order lets none of them begin."""
    rows = await sql.fetch("SELECT id FROM runs WHERE agent_id = $1 AND finished_at IS NULL ORDER BY id DESC", agent)
    return [row[0] for row in rows]


async def delete_agent(sql: Sql, agent: int) -> None:
    """Call it with the agent locked. Trials have no foreign key, so they go by each run's range of keys."""
    for (run,) in await sql.fetch("SELECT id FROM runs WHERE agent_id = $1 ORDER BY id FOR UPDATE", agent):
        await sql.execute("DELETE FROM trials WHERE id BETWEEN $1 AND $2", *trial_ids.whole_span_of(run))
    await sql.execute("DELETE FROM agents WHERE id = $1", agent)


@dataclass(frozen=True)
class SnapshotSummary:
    content_hash: str
    draft: bool
    """It is the draft now."""
    release_number: int | None
    """Its latest release."""
    test_count: int
    created_at: datetime
    drafted_at: datetime | None
    """When it last became the draft. One that was only ever run has none."""
    drafted_by: str | None


_DRAFTED = "(extract(epoch FROM s.drafted_at) * 1000000)::bigint"
_SNAPSHOTS = f"""
    SELECT {_DRAFTED}, s.content_hash, s.id = coalesce(a.draft_id, 0),
           (SELECT max(number) FROM releases WHERE snapshot_id = s.id),
           s.test_count, s.created_at, s.drafted_at, s.drafted_by
    FROM snapshots s JOIN agents a ON a.id = s.agent_id"""


async def snapshot_summary(sql: Sql, snapshot: int) -> SnapshotSummary:
    if row := await sql.fetchrow(f"{_SNAPSHOTS} WHERE s.id = $1", snapshot):
        return SnapshotSummary(*row[1:])
    raise NotFound("The agent has been deleted.")


async def list_drafts(sql: Sql, agent: int, before: int, limit: int) -> list[tuple[int, SnapshotSummary]]:
    """Each with the microsecond at which it became the draft. The agent's lock keeps those apart."""
    query = f"{_SNAPSHOTS} WHERE s.agent_id = $1 AND {_DRAFTED} < $2 ORDER BY s.drafted_at DESC LIMIT $3"
    return [(row[0], SnapshotSummary(*row[1:])) for row in await sql.fetch(query, agent, before, limit)]
