"""These operations publish and activate releases. A release is exactly the snapshot that the caller named."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Conflict, Fault, NotFound
from greenroom.core.json_shape import JsonShape
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.base.strict import Label, Strict, Text
from greenroom.document.document import Document
from greenroom.document.snapshots.snapshot import SuiteChanges, suite_changes
from greenroom.operations.agents.agents import find_agent
from greenroom.operations.agents.content import (
    Content,
    find_all_errors,
    find_errors,
    refuse_config_errors,
    store_snapshot,
    stored_content,
)
from greenroom.operations.agents.drafts import read_snapshot
from greenroom.operations.agents.gate import evaluate_gate
from greenroom.operations.agents.refs import resolve_ref
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.events import DELIVERY_QUEUED, EventType, emit
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.releases.earlier_trials import refuse_during_earlier_trials
from greenroom.operations.rollouts.changes import (
    change_share,
    end_rollout,
    rollout_of,
    start_rollout,
    take_back,
)
from greenroom.operations.rollouts.found_worse import refuse_if_found_worse
from greenroom.store.agents import agents
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql, storable
from greenroom.store.releases import releases
from greenroom.store.releases.releases import NewRelease, Release, StoredRelease
from greenroom.verdicts.gate import ReleaseGate

ForceReason = Annotated[Text, Field(max_length=2000), AfterValidator(storable)]
RolloutPercent = Annotated[float, Field(gt=0, lt=100)]


class PublishRequest(Strict):
    expected_content_hash: Label
    """The draft's hash as the caller saw it."""
    activate: bool = True
    """Make the release live from the next message. An agent's first release must be activated."""
    force_reason: ForceReason | None = None
    """Waives the gate and a rollout's rollback of this content, and nothing else. It is kept on the release."""
    rollout: RolloutPercent | None = None
    """Give the release to this percent of contacts only, as a rollout. An agent's first release goes to all."""
    expected_live_release_id: Label | None = None
    """The release that the caller believes is live, or null for none. If it is left out, any may be."""
    unless_rolled_back: bool = False
    """Answer 409 `rolled_back_meanwhile` if a release of this content has been rolled back. Send it after a person's
    review that showed no rollback.
    """

    @model_validator(mode="after")
    def _rollout_needs_contacts(self) -> Self:
        if self.rollout and not self.activate:
            raise ValueError("`rollout` gives the release to contacts, so it cannot go with `activate: false`")
        return self


@dataclass(frozen=True, slots=True)
class Published:
    release: Release
    is_new: bool
    """False where the content was already live, or being rolled out."""


class ActivateRequest(Strict):
    release_id: Label
    """The release's id. No other ref is taken, since what `latest` or a tag names can change while you look."""
    expected_live_release_id: Label | None
    """The release that the caller believes is live."""
    unless_rolled_back: bool = False
    """Answer 409 `rolled_back_meanwhile` if this release has been rolled back."""


@dataclass(frozen=True)
class ReleaseChange:
    """The data of the events `release.published` and `release.activated`."""

    agent: str
    """The agent's name."""
    release: Release
    """The release that was published or made live."""
    previous_release_id: str | None
    """The release that was live before, if any was."""
    by: str
    """The name of the key that made the change."""


@dataclass(frozen=True)
class ReleaseInFull(Release):
    document: Annotated[JsonObject, JsonShape(Document)]
    """The release's document."""


@dataclass(frozen=True)
class Unreleased:
    """What a tag on a snapshot shows in place of a release."""

    content_hash: str
    """The snapshot's content hash."""
    document: Annotated[JsonObject, JsonShape(Document)]
    """The snapshot's document."""
    id: None = None
    """It is always null, since there is no release."""
    number: None = None
    """It is always null."""
    live: bool = False
    """It is always false."""


async def find_release(sql: Sql, agent: StoredAgent, ref: str) -> StoredRelease:
    if found := await releases.find_release(sql, agent.id, ref):
        return found
    advice = "" if ref in ("latest", "live") or ref.isdigit() else " Give a number, an id, `latest` or `live`."
    raise NotFound(f"`{agent.name}` has no release `{ref}`.{advice}")


async def changes_since(sql: Sql, earlier: int | None, content: Content) -> SuiteChanges:
    if earlier is None:
        return SuiteChanges([], [])
    before = await agents.suite_part(sql, earlier)
    return await offload(len(before) + len(content.suite_part), lambda: suite_changes(before, content.suite_part))


async def _emit_release_event(caller: Caller, sql: Sql, event: EventType, agent: StoredAgent, release: Release) -> None:
    """Queue a release's event for webhooks. `agent` is as it was before the change."""
    data = ReleaseChange(agent=agent.name, release=release, previous_release_id=agent.live_release_id, by=caller.name)
    await emit(sql, caller.company, event, data)


async def _end_rollout_for(caller: Caller, sql: Sql, agent: StoredAgent, live: Release) -> None:
    """End any rollout, now that every contact is to get this release. Going back to an older one is a rollback."""
    reason = f"Release {live.number} was given to every contact by {caller.name}."
    if rollout_of(agent, live.content_hash):
        await end_rollout(caller, sql, agent, "completed", reason)
    elif agent.rollout and live.number < agent.rollout.release_number:
        await take_back(caller, sql, agent, "stopped", reason)
    else:
        await end_rollout(caller, sql, agent, "stopped", reason)


async def make_live(caller: Caller, sql: Sql, agent: StoredAgent, release: Release, **facts: Json) -> Release:
    """Make a published release live, and return it as it then is. Call it with the agent locked."""
    await releases.set_live(sql, agent.id, release.id, by=caller.name)
    release = (await find_release(sql, agent, release.id)).release
    if release.id != agent.live_release_id:
        facts = {"release": release.number, "previous_release": agent.live_release_number, **facts}
        await caller.audit(sql, "release.activated", agent.name, content_hash=release.content_hash, **facts)
        await _emit_release_event(caller, sql, "release.activated", agent, release)
    await _end_rollout_for(caller, sql, agent, release)
    return release


async def release_content(
    caller: Caller,
    sql: Sql,
    agent: StoredAgent,
    content: Content,
    *,
    activate: bool = True,
    percent: float | None = None,
    force_reason: str | None = None,
) -> Published:
    """Create a release of the content. This is the only place that does. Call it with the agent locked.

    With `percent`, only that share of contacts gets it, unless there is no live release for the others.
    """
    if agent.live_hash == content.content_hash:
        live = (await find_release(sql, agent, "live")).release
        if activate:
            await _end_rollout_for(caller, sql, agent, live)
        return Published(live, is_new=False)
    if agent.live is None and not activate:
        message = "The first release must be activated, since from then on the draft no longer answers contacts."
        raise BadInput("invalid_request", [Fault("/activate", message)])
    if force_reason is None:
        await refuse_if_found_worse(caller, sql, agent, content)
    gate, record, regression = await evaluate_gate(sql, agent, content)
    if not gate.open and force_reason is None:
        detail = f"{gate.reason} Publish after a full run has passed, or give a `force_reason`."
        raise Conflict("tests_required", detail, gate=gate)
    goes_live = activate and (percent is None or agent.live is None)
    # Past a shut gate, the content becomes a new release, which is marked as forced.
    if gate.open and (running := rollout_of(agent, content.content_hash)):
        candidate = (await find_release(sql, agent, str(running.release_number))).release
        if goes_live:
            candidate = await make_live(caller, sql, agent, candidate, force_reason=force_reason)
        # A pipeline's rerun must undo neither a person's raise nor their pause.
        elif percent and percent > max(running.percents):
            await change_share(caller, sql, agent, percent, force_reason)
        return Published(candidate, is_new=False)
    how: ReleaseGate = "forced" if not gate.open else "untested" if gate.untested else "passed"
    new = NewRelease(
        snapshot=await store_snapshot(caller, sql, agent, content),
        gate=how,
        run_id=gate.run_id,
        force_reason=force_reason,
        published_by=caller.name,
        record=record,
        changes=await changes_since(sql, agent.live, content),
        regression=regression,
    )
    release_id = await releases.add_release(sql, agent.id, new)
    if goes_live:
        await releases.set_live(sql, agent.id, release_id, by=caller.name)
    stored = await find_release(sql, agent, release_id)
    release = stored.release
    facts = {"release": release.number, "gate": how, "activated": goes_live, "force_reason": force_reason}
    await caller.audit(sql, "release.published", agent.name, content_hash=content.content_hash, **facts)
    await _emit_release_event(caller, sql, "release.published", agent, release)
    if goes_live:
        await _emit_release_event(caller, sql, "release.activated", agent, release)
        await _end_rollout_for(caller, sql, agent, release)
    elif percent:
        await start_rollout(caller, sql, agent, stored, percent, force_reason)
    return Published(release, is_new=True)


def _require_draft(agent: StoredAgent, expected: str) -> int:
    if agent.draft is None or agent.draft_hash != expected:
        detail = "The draft is not the content that you named. Review the draft as it is now, then publish that."
        raise Conflict("draft_changed", detail, content_hash=agent.draft_hash)
    return agent.draft


def refuse_if_rolled_back(release: Release | None) -> None:
    if release and release.rolled_back_at:
        by = f" by {release.rolled_back_by}" if release.rolled_back_by else ""
        detail = f"This content is release {release.number}, which was rolled back{by}. Review that first."
        raise Conflict("rolled_back_meanwhile", detail, release_id=release.id)


@needs("automation:admin")
async def publish(caller: Caller, name: str, request: PublishRequest) -> Published:
    expected = request.expected_content_hash
    content = await stored_content(
        caller, _require_draft(await find_agent(caller, caller.services.db, name), expected), expected
    )
    refuse_config_errors(await find_all_errors(caller, content))
    async with caller.services.transaction() as sql:
        draft = _require_draft(agent := await find_agent(caller, sql, name, lock=True), expected)
        if request.unless_rolled_back:
            refuse_if_rolled_back(await releases.last_rolled_back(sql, agent.id, expected))
        if "expected_live_release_id" in request.model_fields_set:
            require_live(agent, request.expected_live_release_id)
        if request.force_reason is None and agent.live != draft:
            await refuse_during_earlier_trials(sql, agent.id, draft, content)
        published = await release_content(
            caller,
            sql,
            agent,
            content,
            activate=request.activate,
            percent=request.rollout,
            force_reason=request.force_reason,
        )
    caller.services.signals.announce(DELIVERY_QUEUED)
    return published


async def _require_open_gate(sql: Sql, agent: StoredAgent, content: Content) -> None:
    gate, _, _ = await evaluate_gate(sql, agent, content)
    if not gate.open and agent.live_hash != content.content_hash:
        detail = f"{gate.reason} It was never live, so run its content again, or publish it with a `force_reason`."
        raise Conflict("tests_required", detail, gate=gate)


async def find_release_by_id(sql: Sql, agent: StoredAgent, release_id: str) -> StoredRelease:
    found = await find_release(sql, agent, release_id)
    if found.release.id != release_id:
        message = f"Name the release by its id. `{release_id}` is now {found.release.id}."
        raise BadInput("invalid_request", [Fault("/release_id", message)])
    return found


async def refuse_broken_secrets(caller: Caller, found: StoredRelease) -> None:
    opened = await caller.services.snapshots.open(caller.services.db, found.snapshot)
    refuse_config_errors(await find_errors(caller, opened.agent))


def require_live(agent: StoredAgent, expected_release_id: str | None) -> None:
    if agent.live_release_id != expected_release_id:
        detail = f"Release {agent.live_release_number} is live, not the one that you named. Review it first."
        detail = detail if agent.live else "No release is live."
        raise Conflict("live_changed", detail, live_release_id=agent.live_release_id)


@needs("automation:admin")
async def activate_release(caller: Caller, name: str, request: ActivateRequest) -> Release:
    """Make a release live, if its secrets work and the release that the caller expects is still the live one."""
    db = caller.services.db
    found = await find_release_by_id(db, await find_agent(caller, db, name), request.release_id)
    await refuse_broken_secrets(caller, found)
    release = found.release
    content = await stored_content(caller, found.snapshot, release.content_hash) if release.never_live else None
    async with caller.services.transaction() as sql:
        agent = await find_agent(caller, sql, name, lock=True)
        require_live(agent, request.expected_live_release_id)
        if request.unless_rolled_back:
            refuse_if_rolled_back((await find_release(sql, agent, release.id)).release)
        # Going live for the first time needs the gate to be open still, unless force waived it. A rollback never does.
        if content:
            await refuse_if_found_worse(caller, sql, agent, content)
            if release.gate != "forced":
                await _require_open_gate(sql, agent, content)
        release = await make_live(caller, sql, agent, release)
    caller.services.signals.announce(DELIVERY_QUEUED)
    return release


@needs("data:read")
async def get_release(caller: Caller, name: str, ref: str) -> ReleaseInFull | Unreleased:
    db = caller.services.db
    target = await resolve_ref(db, await find_agent(caller, db, name), ref)
    document = (await read_snapshot(caller, target.snapshot)).value
    if target.release is None:
        return Unreleased(target.content_hash, document)
    return ReleaseInFull(**vars(target.release), document=document)


@needs("data:read")
async def list_releases(caller: Caller, name: str, paging: Paging) -> Page[Release]:
    db = caller.services.db
    found = await releases.list_releases(db, (await find_agent(caller, db, name)).id, paging.before, paging.fetch)
    return paging.page([(release.number, release) for release in found])
