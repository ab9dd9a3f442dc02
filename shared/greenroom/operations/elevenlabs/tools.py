"""These operations read and save tools, with their shared mocks, for ElevenLabs' clients.

A tool belongs to the company, and each agent's draft has a copy. The tests and drafts that use a tool are saved in the
same transaction as the tool.
"""

from greenroom.core.errors import Conflict, NotFound
from greenroom.core.jsons import JsonObject
from greenroom.core.parsing import Parsed
from greenroom.document.document import read_document
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs.agents import render_access_info
from greenroom.operations.elevenlabs.documents import (
    load_library_tests,
    load_targets,
    refresh_drafts,
    repository,
    save_agent,
    tool_ids_of,
)
from greenroom.operations.elevenlabs.draft_merge import same_json
from greenroom.operations.elevenlabs.secret_values import hide_secrets, read_body, restore_secrets
from greenroom.operations.elevenlabs.translation.parsing import apply_patch, faults_in_translation
from greenroom.operations.elevenlabs.translation.tests import tool_ids_in, translate_test
from greenroom.operations.elevenlabs.translation.tools import translate_tool
from greenroom.operations.library import library
from greenroom.operations.library.transaction import shared_transaction
from greenroom.store.base.database import new_id
from greenroom.store.elevenlabs.objects import StoredObject

_PLACEHOLDER_MODEL = {"name": "any", "base_url": "https://model.invalid"}
"""A document needs a model. This one is never called: it lets a tool be validated before any agent has it."""


def _render_tool(caller: Caller, stored: StoredObject) -> JsonObject:
    return {
        **apply_patch({"tool_config": {"type": "webhook", "description": ""}}, hide_secrets(stored.sent)),
        "id": stored.id,
        "access_info": render_access_info(caller, stored),
        "usage_stats": {"avg_latency_secs": 0},
    }


async def _find_tool(caller: Caller, tool_id: str) -> StoredObject:
    if stored := (await repository(caller).find("tool", [tool_id])).get(tool_id):
        return stored
    raise NotFound(f"There is no tool `{tool_id}`.")


@needs("data:read")
async def list_tools(caller: Caller, paging: Paging) -> Page[JsonObject]:
    found = await repository(caller).find("tool", after=paging.after, limit=paging.fetch)
    return paging.page([(stored.position, _render_tool(caller, stored)) for stored in found.values()])


@needs("data:read")
async def get_tool(caller: Caller, tool_id: str) -> JsonObject:
    return _render_tool(caller, await _find_tool(caller, tool_id))


async def _save_tool(caller: Caller, tool_id: str, before: JsonObject, patch: JsonObject) -> None:
    sent = restore_secrets(before | patch, before)
    tool = translate_tool(sent).tool
    with faults_in_translation("the tool"):
        read_document(Parsed.of({"model": _PLACEHOLDER_MODEL, "tools": [tool]}))
    await repository(caller).put("tool", tool_id, sent, {}, caller.name)
    await caller.audit(caller.services.db, "tool.changed" if before else "tool.created", tool_id, name=tool["name"])


async def _retranslate_tests(caller: Caller, tool_id: str) -> list[str]:
    """Translate again the tests that use the tool, since they hold its name and arguments. Return their ids."""
    known, all_tests = await load_targets(caller), await repository(caller).find("test")
    affected = {test_id: each for test_id, each in all_tests.items() if tool_id in tool_ids_in(each.sent)}
    for test_id, current in (await load_library_tests(caller, list(affected))).items():
        stored = affected[test_id]
        if not same_json(stored.made, current):
            continue  # It was edited natively, and that edit stays.
        with faults_in_translation(f"the test `{current['name']}`"):
            translated = translate_test(stored.sent, known, known)
            if not same_json(translated, current):
                await library.replace_test(caller, test_id, Parsed.of(translated))
                await repository(caller).put("test", test_id, stored.sent, translated, caller.name)
    return list(affected)


@needs("data:write")
async def create_tool(caller: Caller, body: Parsed) -> JsonObject:
    tool_id, sent = new_id("tool"), read_body(body)
    async with shared_transaction(caller) as writer:
        await _save_tool(writer, tool_id, {}, sent)
        return _render_tool(writer, await _find_tool(writer, tool_id))


@needs("data:write")
async def update_tool(caller: Caller, tool_id: str, body: Parsed) -> JsonObject:
    """Replace whichever of `tool_config` and `response_mocks` is given, whole, and return the tool."""
    patch = read_body(body)
    async with shared_transaction(caller) as writer:
        await _save_tool(writer, tool_id, (await _find_tool(writer, tool_id)).sent, patch)
        await refresh_drafts(writer, await _retranslate_tests(writer, tool_id), tool_id)
        return _render_tool(writer, await _find_tool(writer, tool_id))


@needs("data:write")
async def delete_tool(caller: Caller, tool_id: str, *, force: bool) -> None:
    """Delete a tool. If agents have it, refuse, or with `force` take it from them."""
    async with shared_transaction(caller) as writer:
        name = (await _find_tool(writer, tool_id)).sent["tool_config"]["name"]
        for agent in (await repository(writer).find("agent")).values():
            if tool_id in tool_ids_of(agent):
                if not force:
                    raise Conflict("tool_in_use", f"The agent `{agent.id}` has this tool. Pass `force=true`.")
                prompt = {"tool_ids": [each for each in tool_ids_of(agent) if each != tool_id]}
                await save_agent(writer, agent.id, agent, {"conversation_config": {"agent": {"prompt": prompt}}})
        await repository(writer).delete(tool_id)
        await writer.audit(writer.services.db, "tool.deleted", tool_id, name=name)
