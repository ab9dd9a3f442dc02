"""These operations read and save agents for ElevenLabs' clients.

An agent's id is its name in Greenroom, and what is saved here is its draft.
"""

from greenroom.core.jsons import JsonObject
from greenroom.core.parsing import Parsed
from greenroom.operations.agents import agents, drafts
from greenroom.operations.agents.agents import AgentSummary
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs.documents import find_sent_agent, repository, save_agent
from greenroom.operations.elevenlabs.draft_merge import DraftParts
from greenroom.operations.elevenlabs.secret_values import hide_secrets, read_body
from greenroom.operations.elevenlabs.translation.parsing import apply_patch, refuse
from greenroom.operations.library.transaction import shared_transaction
from greenroom.store.base.database import new_id
from greenroom.store.elevenlabs.objects import StoredObject


def render_access_info(caller: Caller, stored: StoredObject | None) -> JsonObject:
    """Return the `access_info` of an agent or a tool."""
    creator, role = stored.created_by if stored else "", "editor" if caller.may("data:write") else "viewer"
    return {"is_creator": creator == caller.name, "creator_name": creator, "creator_email": "", "role": role}


def _render_times(agent: AgentSummary, stored: StoredObject | None) -> JsonObject:
    updated = stored.updated_at if stored else agent.created_at
    return {"created_at_unix_secs": int(agent.created_at.timestamp()), "updated_at_unix_secs": int(updated.timestamp())}


def _render_list_item(caller: Caller, agent: AgentSummary, stored: StoredObject | None) -> JsonObject:
    return {
        "agent_id": agent.name,
        "name": agent.display_name,
        "voice_id": "",
        "tags": (stored and stored.sent.get("tags")) or [],
        **_render_times(agent, stored),
        "access_info": render_access_info(caller, stored),
    }


async def _read_agent(caller: Caller, agent_id: str) -> JsonObject:
    """Return what was sent, with the draft's prompt, first message and variables where those were written natively."""
    agent = await agents.find_agent(caller, caller.services.db, agent_id)
    summary = await agents.summarise_agent(caller, caller.services.db, agent)
    draft = (await drafts.read_snapshot(caller, agents.draft_of(agent))).value
    stored = await find_sent_agent(caller, agent_id)
    rendered = hide_secrets(stored.sent) if stored else {"conversation_config": {}}
    translated = DraftParts.from_json(stored.made).fields if stored else {}
    for field, native in (
        ("system_prompt", {"prompt": {"prompt": draft.get("system_prompt", "")}}),
        ("first_message", {"first_message": draft.get("first_message") or ""}),
        ("variables", {"dynamic_variables": {"dynamic_variable_placeholders": draft.get("variables", {})}}),
    ):
        if draft.get(field) != translated.get(field):
            rendered = apply_patch(rendered, {"conversation_config": {"agent": native}})
    return rendered | {
        "agent_id": agent_id,
        "name": summary.display_name,
        "version_id": agent.draft_hash,
        "metadata": _render_times(summary, stored),
    }


@needs("data:read")
async def list_agents(caller: Caller, paging: Paging) -> Page[JsonObject]:
    """List the agents that have a draft, whichever API made them."""
    page = await agents.list_agents(caller, paging)
    stored = await repository(caller).find("agent", [agent.name for agent in page.items])
    items = [_render_list_item(caller, agent, stored.get(agent.name)) for agent in page.items if agent.content_hash]
    return Page(items, page.next_cursor)


@needs("data:read")
async def get_agent(caller: Caller, agent_id: str) -> JsonObject:
    return await _read_agent(caller, agent_id)


async def _configure(caller: Caller, agent_id: str, stored: StoredObject | None, patch: JsonObject) -> None:
    await save_agent(caller, agent_id, stored, patch)
    if patch.get("name"):
        await agents.patch_agent(caller, agent_id, agents.AgentPatch(display_name=patch["name"]))
    await caller.audit(caller.services.db, "agent.configured", agent_id, fields=sorted(patch))


@needs("data:write")
async def create_agent(caller: Caller, body: Parsed) -> str:
    """Create an agent with its draft, and return its id."""
    agent_id, sent = new_id("agent"), read_body(body)
    async with shared_transaction(caller) as writer:
        await _configure(writer, agent_id, None, sent)
    return agent_id


@needs("data:write")
async def update_agent(caller: Caller, agent_id: str, body: Parsed) -> JsonObject:
    """Patch an agent that was made through this API, and return it."""
    patch = read_body(body)
    async with shared_transaction(caller) as writer:
        if (stored := await find_sent_agent(writer, agent_id)) is None:
            await agents.find_agent(
                writer, writer.services.db, agent_id
            )  # This raises NotFound if there is no such agent.
            message = f"`{agent_id}` was made through Greenroom's own API. Change it at /v1/agents/{agent_id}/draft."
            refuse("", message, "edited_natively")
        await _configure(writer, agent_id, stored, patch)
    return await _read_agent(caller, agent_id)
