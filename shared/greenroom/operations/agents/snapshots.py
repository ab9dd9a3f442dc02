"""An agent's snapshots: listing, reading, comparing and restoring them."""

from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.document.snapshots.diff import Change, Side, difference
from greenroom.document.snapshots.snapshot import shown_document
from greenroom.operations.agents import refs
from greenroom.operations.agents.agents import AgentSummary, find, summary
from greenroom.operations.agents.drafts import make_draft, read_snapshot, require_match, snapshot_of
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.store.agents import agents
from greenroom.store.agents.agents import SnapshotSummary, StoredAgent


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


@dataclass(frozen=True, slots=True)
class _Version:
    label: str
    content_hash: str | None
    side: Side
    size: int


async def _stored_version(caller: Caller, agent: StoredAgent, ref: str | None) -> _Version:
    if not ref:
        return _Version("nothing", None, ({}, ()), 0)
    db = caller.services.db
    target = await refs.by_any_name(db, agent, ref)
    shown, opened = (
        await read_snapshot(caller, target.snapshot),
        await caller.services.snapshots.open(db, target.snapshot),
    )
    return _Version(ref, target.content_hash, (shown.value, opened.headers), shown.size)


async def _diff_to(caller: Caller, agent: StoredAgent, earlier: str | None, new: _Version) -> Diff:
    old = await _stored_version(caller, agent, earlier or (agent.live_release_id and "live"))
    found = await offload(old.size + new.size, lambda: difference(old.side, new.side, (old.label, new.label)))
    return Diff(old.content_hash, str(new.content_hash), found.changes, found.truncated, found.text)


@needs("data:read")
async def diff(caller: Caller, name: str, earlier: str | None = None, later: str = "draft") -> Diff:
    """Each side is a ref, a content hash or `draft`. The earlier one defaults to the live release."""
    agent = await find(caller, caller.services.db, name)
    return await _diff_to(caller, agent, earlier, await _stored_version(caller, agent, later or "draft"))


@needs("runs:write")
async def diff_document(caller: Caller, name: str, document: Parsed, earlier: str | None = None) -> Diff:
    """The later side is a document that is not saved. Its header values are hidden like any others."""
    agent = await find(caller, caller.services.db, name)
    new, _ = await snapshot_of(caller, agent, document)
    shown = await offload(document.size, lambda: shown_document(new.agent_part, new.suite_part))
    return await _diff_to(
        caller, agent, earlier, _Version("document", new.content_hash, (shown, new.headers), document.size)
    )
