"""An agent's snapshots: listing, reading, comparing and restoring them."""

from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.core.jsons import JsonObject
from greenroom.document.diff import Change, difference
from greenroom.operations import refs
from greenroom.operations.access import Caller, needs
from greenroom.operations.agents import AgentSummary, find, summary
from greenroom.operations.drafts import make_draft, read_snapshot, require_match
from greenroom.operations.paging import Page, Paging
from greenroom.operations.services import aside
from greenroom.store import agents
from greenroom.store.agents import SnapshotSummary


@dataclass(frozen=True)
class SnapshotInFull(SnapshotSummary):
    document: JsonObject


@dataclass(frozen=True)
class Diff:
    from_content_hash: str | None
    """None where the agent has no live release to compare with, so that everything is added."""
    to_content_hash: str
    changes: list[Change]
    truncated: bool
    text: str


@needs("data:read")
async def list_snapshots(caller: Caller, name: str, paging: Paging) -> Page[SnapshotSummary]:
    """Those that have been the draft, the latest first."""
    db = caller.services.db
    return paging.page(await agents.list_drafts(db, (await find(caller, db, name)).id, paging.before, paging.fetch))


@needs("data:read")
async def get_snapshot(caller: Caller, name: str, content_hash: str) -> SnapshotInFull:
    db = caller.services.db
    snapshot = (await refs.by_any_name(db, await find(caller, db, name), content_hash)).snapshot
    shown = await agents.snapshot_summary(db, snapshot)
    return SnapshotInFull(**vars(shown), document=(await read_snapshot(caller, snapshot)).value)


@needs("data:write")
async def restore_snapshot(
    caller: Caller, name: str, content_hash: str, if_match: Sequence[str] | None = None
) -> AgentSummary:
    """The very snapshot becomes the draft, so its own header values and its gate come with it."""
    async with caller.services.transaction() as sql:
        agent = await find(caller, sql, name, lock=True)
        require_match(agent, if_match)
        target = await refs.by_any_name(sql, agent, content_hash)
        await make_draft(caller, sql, agent, target.snapshot, target.content_hash)
        agent = await find(caller, sql, name)
    return await summary(caller, caller.services.db, agent)


@needs("data:read")
async def diff(caller: Caller, name: str, earlier: str | None = None, later: str = "draft") -> Diff:
    """Each side is a ref, a content hash or `draft`. The earlier one defaults to the live release."""
    db, snapshots = caller.services.db, caller.services.snapshots
    agent = await find(caller, db, name)
    earlier = earlier or (agent.live_release_id and "live")
    old = await refs.by_any_name(db, agent, earlier) if earlier else None
    new = await refs.by_any_name(db, agent, later)
    old_document = await read_snapshot(caller, old.snapshot) if old else None
    new_document = await read_snapshot(caller, new.snapshot)
    before = (
        (old_document.value, (await snapshots.open(db, old.snapshot)).headers) if old and old_document else ({}, ())
    )
    after = (new_document.value, (await snapshots.open(db, new.snapshot)).headers)
    size = new_document.size + (old_document.size if old_document else 0)
    found = await aside(size, lambda: difference(before, after, (earlier or "nothing", later)))
    return Diff(old.content_hash if old else None, new.content_hash, found.changes, found.truncated, found.text)
