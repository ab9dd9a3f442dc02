"""Releases, and which one is live. Changes are made with the agent locked."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.document.snapshots.snapshot import SuiteChanges
from greenroom.store.base.database import Row, Sql, new_id
from greenroom.store.runs.regressions import Regression, as_stored, from_stored
from greenroom.verdicts.gate import GateRecord, ReleaseGate


@dataclass(frozen=True)
class Release:
    id: str
    number: int
    content_hash: str
    live: bool
    gate: ReleaseGate
    run_id: str | None
    """The run that opened the gate, or the failed one that force overrode."""
    force_reason: str | None
    published_by: str
    failed_runs: int
    """Runs of this content that had a failed test, or were `worse`, before it was published."""
    retried_runs: int
    tests_dropped: list[str]
    """Since the release before, as are `tests_changed`."""
    tests_changed: list[str]
    created_at: datetime
    rolled_back_at: datetime | None
    regression: Regression | None
    """How it compared with the release that was live when it was published."""


@dataclass(frozen=True, slots=True)
class StoredRelease:
    snapshot: int
    release: Release
    never_live: bool


_RELEASES = """
    SELECT r.snapshot_id, r.public_id, r.number, s.content_hash, r.id = coalesce(a.live_id, 0), r.gate, r.run_id,
           r.force_reason, r.published_by, r.failed_runs, r.retried_runs, r.tests_dropped, r.tests_changed,
           r.created_at, r.rolled_back_at, r.regression, r.never_live
    FROM releases r JOIN snapshots s ON s.id = r.snapshot_id JOIN agents a ON a.id = r.agent_id
    WHERE r.agent_id = $1"""


def _release_from(row: Row) -> Release:
    return Release(*row[1:15], regression=from_stored(row["regression"]))  # type: ignore[misc]


async def _first(sql: Sql, condition: str, *args: object) -> StoredRelease | None:
    row = await sql.fetchrow(f"{_RELEASES} AND {condition} ORDER BY r.number DESC LIMIT 1", *args)
    return StoredRelease(row[0], _release_from(row), row["never_live"]) if row else None


async def find_release(sql: Sql, agent: int, ref: str) -> StoredRelease | None:
    """`ref` is an id, a number, `latest` or `live`."""
    if ref in ("latest", "live"):
        return await _first(sql, "true" if ref == "latest" else "r.id = a.live_id", agent)
    if ref.isascii() and ref.isdecimal() and len(ref) < 10:
        return await _first(sql, "r.number = $2", agent, int(ref))
    return await _first(sql, "r.public_id = $2", agent, ref)


async def latest_release_of(sql: Sql, agent: int, snapshot: int | None) -> StoredRelease | None:
    return await _first(sql, "r.snapshot_id = $2", agent, snapshot)


async def list_releases(sql: Sql, agent: int, before: int, limit: int) -> list[Release]:
    query = f"{_RELEASES} AND r.number < $2::bigint ORDER BY r.number DESC LIMIT $3"
    return [_release_from(row) for row in await sql.fetch(query, agent, before, limit)]


@dataclass(frozen=True, slots=True)
class NewRelease:
    snapshot: int
    gate: ReleaseGate
    run_id: str | None
    force_reason: str | None
    published_by: str
    record: GateRecord
    changes: SuiteChanges
    regression: Regression | None


async def add_release(sql: Sql, agent: int, new: NewRelease) -> str:
    release_id = new_id("release")
    await sql.execute(
        """INSERT INTO releases (public_id, agent_id, snapshot_id, gate, run_id, force_reason, published_by,
                                 failed_runs, retried_runs, tests_dropped, tests_changed, regression, never_live,
                                 number)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, true,
                   (SELECT coalesce(max(number), 0) + 1 FROM releases WHERE agent_id = $2))""",
        *(release_id, agent, new.snapshot, new.gate, new.run_id, new.force_reason, new.published_by),
        *(new.record.failed_runs, new.record.retried_runs, new.changes.dropped, new.changes.changed),
        as_stored(new.regression),
    )
    return release_id


async def set_live(sql: Sql, agent: int, release_id: str) -> None:
    """Going back to an older release marks the one that is left as rolled back."""
    await sql.execute(
        """WITH target AS (
               UPDATE releases SET rolled_back_at = NULL, never_live = false
               WHERE agent_id = $1 AND public_id = $2 RETURNING id, number
           ), abandoned AS (
               UPDATE releases r SET rolled_back_at = now() FROM agents a, target
               WHERE a.id = $1 AND r.id = a.live_id AND r.number > target.number
           )
           UPDATE agents SET live_id = target.id FROM target WHERE agents.id = $1""",
        *(agent, release_id),
    )
