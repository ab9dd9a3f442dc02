"""This module resolves a ref to a snapshot.

A ref is a release's id or number, `latest`, `live` or a tag.
"""

import re
from dataclasses import dataclass

from greenroom.core.errors import NotFound
from greenroom.store.agents import agents, tags
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql
from greenroom.store.releases import releases
from greenroom.store.releases.releases import Release

CONTENT_HASH = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class Target:
    snapshot: int
    content_hash: str
    release: Release | None


async def resolve_hash(sql: Sql, agent: StoredAgent, content_hash: str) -> Target:
    if snapshot := await agents.find_snapshot(sql, agent.id, content_hash):
        return Target(snapshot, content_hash, None)
    raise NotFound(f"`{agent.name}` has no snapshot `{content_hash}`.")


async def resolve_ref(sql: Sql, agent: StoredAgent, ref: str) -> Target:
    if found := await releases.find_release(sql, agent.id, ref):
        return Target(found.snapshot, found.release.content_hash, found.release)
    if (tag := await tags.find_tag(sql, agent.id, ref)) is None:
        raise NotFound(f"`{agent.name}` has no release or tag `{ref}`.")
    return await (
        resolve_ref(sql, agent, tag.release_id) if tag.release_id else resolve_hash(sql, agent, tag.content_hash)
    )


async def resolve_version(sql: Sql, agent: StoredAgent, name: str) -> Target:
    """Resolve a ref, a content hash or `draft`."""
    if name != "draft":
        return await (resolve_hash if CONTENT_HASH.fullmatch(name) else resolve_ref)(sql, agent, name)
    if agent.draft is None or agent.draft_hash is None:
        raise NotFound(f"`{agent.name}` has no draft.")
    return Target(agent.draft, agent.draft_hash, None)
