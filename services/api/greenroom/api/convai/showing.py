"""Agents and tools as ElevenLabs' clients read them."""

from greenroom.api.convai.assembly import shelf
from greenroom.api.convai.hiding import hidden
from greenroom.api.convai.wire import overlaid
from greenroom.core.jsons import JsonObject
from greenroom.operations.agents import agents, drafts
from greenroom.operations.agents.agents import AgentSummary
from greenroom.operations.base.access import Caller
from greenroom.store.elevenlabs.objects import StoredObject


def _access(caller: Caller, kept: StoredObject | None) -> JsonObject:
    creator, role = kept.created_by if kept else "", "editor" if caller.may("data:write") else "viewer"
    return {"is_creator": creator == caller.name, "creator_name": creator, "creator_email": "", "role": role}


def shown_tool(caller: Caller, kept: StoredObject) -> JsonObject:
    shown = overlaid({"tool_config": {"type": "webhook", "description": ""}}, hidden(kept.sent))
    return {**shown, "id": kept.id, "access_info": _access(caller, kept), "usage_stats": {"avg_latency_secs": 0}}


def _times(agent: AgentSummary, kept: StoredObject | None) -> JsonObject:
    updated = kept.updated_at if kept else agent.created_at
    return {"created_at_unix_secs": int(agent.created_at.timestamp()), "updated_at_unix_secs": int(updated.timestamp())}


def listed_agent(caller: Caller, agent: AgentSummary, kept: StoredObject | None) -> JsonObject:
    tags = (kept and kept.sent.get("tags")) or []
    named = {"agent_id": agent.name, "name": agent.display_name, "voice_id": "", "tags": tags}
    return named | _times(agent, kept) | {"access_info": _access(caller, kept)}


async def shown_agent(caller: Caller, agent_id: str) -> JsonObject:
    """What was sent, but with the draft's prompt, first message and variables where those were written natively."""
    agent = await agents.find(caller, caller.services.db, agent_id)
    summary = await agents.summary(caller, caller.services.db, agent)
    draft = (await drafts.read_snapshot(caller, agents.draft_of(agent))).value
    kept = (await shelf(caller).find("agent", [agent_id])).get(agent_id)
    shown, made = (hidden(kept.sent), kept.made["fields"]) if kept else ({"conversation_config": {}}, {})
    for field, native in (
        ("system_prompt", {"prompt": {"prompt": draft.get("system_prompt", "")}}),
        ("first_message", {"first_message": draft.get("first_message") or ""}),
        ("variables", {"dynamic_variables": {"dynamic_variable_placeholders": draft.get("variables", {})}}),
    ):
        if draft.get(field) != made.get(field):
            shown = overlaid(shown, {"conversation_config": {"agent": native}})
    named = {"agent_id": agent_id, "name": summary.display_name, "version_id": agent.draft_hash}
    return shown | named | {"metadata": _times(summary, kept)}
