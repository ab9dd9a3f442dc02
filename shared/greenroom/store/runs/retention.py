"""How long results stay, and sweeping them away. Any number of workers may sweep at once."""

from typing import TYPE_CHECKING

from greenroom.core import limits
from greenroom.store.base import trial_ids
from greenroom.store.base.database import Sql, transaction

if TYPE_CHECKING:
    from greenroom.store.base.database import Pool

SWEPT_AT_ONCE = 500
_SNAPSHOTS_AT_ONCE = 20

EXPIRES_AT = f"""
    CASE WHEN r.finished_at IS NOT NULL AND NOT r.kept
              AND NOT EXISTS (SELECT FROM releases WHERE snapshot_id = r.snapshot_id AND run_id = r.public_id)
         THEN r.finished_at + interval '24 hours'
              * CASE WHEN r.datasets_alone THEN {limits.DATASET_RESULT_DAYS} ELSE {limits.RESULT_DAYS} END END"""
"""Of the run `r`. It is null for one that stays."""

_EXPIRED = f"FROM runs r WHERE {EXPIRES_AT} < now()"
# A gate's state is kept by snapshot, so a snapshot that has one stays.
_UNUSED = """
    FROM snapshots s WHERE s.drafted_at IS NULL AND s.created_at < now() - interval '1 day'
    AND NOT EXISTS (SELECT FROM runs WHERE snapshot_id = s.id)
    AND NOT EXISTS (SELECT FROM gates WHERE snapshot_id = s.id)
    AND NOT EXISTS (SELECT FROM releases WHERE snapshot_id = s.id)
    AND NOT EXISTS (SELECT FROM tags WHERE snapshot_id = s.id)"""

_DELETE_RUNS = f"""
    WITH gone AS (
        DELETE FROM runs
        WHERE id IN (SELECT id {_EXPIRED} AND agent_id = $1 LIMIT $2 FOR UPDATE OF r SKIP LOCKED) RETURNING id
    ) INSERT INTO swept_runs SELECT id FROM gone RETURNING id"""
_DELETE_SNAPSHOTS = f"DELETE FROM snapshots WHERE id IN (SELECT id {_UNUSED} AND agent_id = $1 LIMIT $2) RETURNING id"


async def set_kept(sql: Sql, run: int, kept: bool) -> None:
    await sql.execute("UPDATE runs SET kept = $2 WHERE id = $1", run, kept)


async def _delete_by_agent(db: "Pool", candidates: str, delete: str, batch: int) -> None:
    """Whatever comes to rest on a run or a snapshot does so with the agent locked, so each batch takes that lock."""
    for (agent,) in await db.fetch(f"SELECT DISTINCT agent_id {candidates}"):
        more = True
        while more:
            async with transaction(db) as sql:
                locked = await sql.fetchval(
                    "SELECT true FROM agents WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED", agent
                )
                more = bool(locked) and len(await sql.fetch(delete, agent, batch)) == batch


async def _delete_trials(sql: Sql, run: int) -> None:
    first, last = trial_ids.whole_span_of(run)
    while reached := await sql.fetchval(
        """WITH batch AS (SELECT max(id) AS reached FROM (
               SELECT id FROM trials WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3) ids
           ), gone AS (DELETE FROM trials WHERE id BETWEEN $1 AND (SELECT reached FROM batch))
           SELECT reached FROM batch""",
        *(first, last, SWEPT_AT_ONCE),
    ):
        first = reached + 1
    await sql.execute("DELETE FROM swept_runs WHERE id = $1", run)


async def sweep(db: "Pool") -> None:
    """A run goes before its trials, so nobody sees one with some of them missing. A sweep cut short is resumed."""
    await _delete_by_agent(db, _EXPIRED, _DELETE_RUNS, SWEPT_AT_ONCE)
    for (run,) in await db.fetch("SELECT id FROM swept_runs ORDER BY id"):
        await _delete_trials(db, run)
    await _delete_by_agent(db, _UNUSED, _DELETE_SNAPSHOTS, _SNAPSHOTS_AT_ONCE)
