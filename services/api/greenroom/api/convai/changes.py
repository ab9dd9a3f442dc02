"""Changing tests, tools and agents. The drafts that use what changed are saved with it, all or none."""

from collections.abc import Collection

from greenroom.api.convai.assembly import all_tools, library_tests, save_agent, shelf, targets_of
from greenroom.api.convai.hiding import with_hidden_kept
from greenroom.api.convai.merging import alike
from greenroom.api.convai.test_translation import TYPES, tool_ids_in, translate_test, type_of
from greenroom.api.convai.tool_translation import translate_tool
from greenroom.api.convai.wire import at, refuse, translated
from greenroom.core.errors import Conflict, NotFound
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.document.document import read_document
from greenroom.operations.agents import agents
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.library import library
from greenroom.operations.library.transaction import shared_transaction
from greenroom.store.base.database import new_id
from greenroom.store.elevenlabs.objects import StoredObject

_ANY_MODEL = {"name": "any", "base_url": "https://model.invalid"}
"""Completes a document that is only read, to find a tool's faults before any agent has it."""


def _tool_ids(agent: StoredObject) -> list[str]:
    return at(agent.sent, "conversation_config", "agent", "prompt", "tool_ids") or []


async def _save_users(caller: Caller, test_ids: Collection[str], tool_id: str | None = None) -> None:
    for agent in (await shelf(caller).find("agent")).values():
        if tool_id in _tool_ids(agent) or agent.made["tests"].keys() & test_ids:
            await save_agent(caller, agent.id, agent, {})


async def _sent_test(caller: Caller, test_id: str) -> tuple[JsonObject, bool]:
    """As it was sent, if that is still what the library holds, and else an outline. With it, whether it is one."""
    if (test := (await library_tests(caller, [test_id])).get(test_id)) is None:
        raise NotFound(f"The library has no test `{test_id}`.")
    kept = (await shelf(caller).find("test", [test_id])).get(test_id)
    if kept and alike(kept.made, test):
        return kept.sent, False
    # It states no check, so that a copy of it is refused and cannot pass for the test.
    return {"name": test["name"], "type": TYPES[test.get("type", "script")], "greenroom_test": test}, True


def _leave_native(test_id: str, outline: JsonObject, sent: JsonObject) -> None:
    """An outline may come back as it was read, as when all tests are pulled and pushed."""
    if any(value and key != "id" and not alike(value, outline.get(key)) for key, value in sent.items()):
        message = (
            f"The test `{outline['name']}` was made or edited through Greenroom's own API. It can be attached and run "
            f"here, but is changed only at /v1/tests/{test_id}."
        )
        refuse("", message, "edited_natively")


@needs("data:read")
async def sent_test(caller: Caller, test_id: str) -> JsonObject:
    return (await _sent_test(caller, test_id))[0]


@needs("data:write")
async def save_test(caller: Caller, test_id: str | None, sent: JsonObject) -> str:
    """With no id, it is new."""
    async with shared_transaction(caller) as caller:
        if test_id:
            held, is_outline = await _sent_test(caller, test_id)
            if is_outline:
                _leave_native(test_id, held, sent)
                return test_id
        known = targets_of(await all_tools(caller))
        made, folder_id = translate_test(sent, known, known), sent.get("parent_folder_id")
        with translated("the test"):
            if test_id:
                await library.replace_test(caller, test_id, Parsed.of(made))
                if folder_id:
                    await library.move(caller, library.Move(ids=[test_id], folder_id=folder_id))
            else:
                test_id = (await library.create_test(caller, Parsed.of(made), folder_id)).id
        own = {key: value for key, value in sent.items() if key not in ("id", "parent_folder_id")}
        await shelf(caller).put("test", test_id, own | {"type": type_of(sent)}, made, caller.name)
        await _save_users(caller, {test_id})
    return test_id


@needs("data:write")
async def delete_entry(caller: Caller, entry_id: str, *, folder: bool, force: bool = False) -> None:
    """The tests that go are detached from their agents."""
    async with shared_transaction(caller) as caller:
        users = list((await shelf(caller).find("agent")).values())
        before = {agent.id: list(await library_tests(caller, list(agent.made["tests"]))) for agent in users}
        await (library.delete_folder(caller, entry_id, force) if folder else library.delete_test(caller, entry_id))
        for agent in users:
            if gone := before[agent.id] - (await library_tests(caller, before[agent.id])).keys():
                left = [{"test_id": each} for each in agent.made["tests"] if each not in gone]
                await save_agent(caller, agent.id, agent, {"platform_settings": {"testing": {"attached_tests": left}}})


async def _tool(caller: Caller, tool_id: str) -> StoredObject:
    if kept := (await shelf(caller).find("tool", [tool_id])).get(tool_id):
        return kept
    raise NotFound(f"There is no tool `{tool_id}`.")


@needs("data:read")
async def get_tool(caller: Caller, tool_id: str) -> StoredObject:
    return await _tool(caller, tool_id)


async def _follow_tool(caller: Caller, tool_id: str) -> list[str]:
    """Library tests name a tool and its arguments, so those that use it are translated again. Returns their ids."""
    known = targets_of(await all_tools(caller))
    users = {key: each for key, each in (await shelf(caller).find("test")).items() if tool_id in tool_ids_in(each.sent)}
    for test_id, current in (await library_tests(caller, list(users))).items():
        kept = users[test_id]
        with translated(f"the test `{current['name']}`"):
            if alike(kept.made, current) and not alike(made := translate_test(kept.sent, known, known), current):
                await library.replace_test(caller, test_id, Parsed.of(made))
                await shelf(caller).put("test", test_id, kept.sent, made, caller.name)
    return list(users)


@needs("data:write")
async def save_tool(caller: Caller, tool_id: str | None, patch: JsonObject) -> StoredObject:
    """With no id, it is new. `tool_config` and `response_mocks` are each replaced whole, if given."""
    async with shared_transaction(caller) as caller:
        before = (await _tool(caller, tool_id)).sent if tool_id else {}
        sent = with_hidden_kept(before | patch, before)
        tool = translate_tool(sent).tool
        with translated("the tool"):
            read_document(Parsed.of({"model": _ANY_MODEL, "tools": [tool]}))
        tool_id = tool_id or new_id("tool")
        await shelf(caller).put("tool", tool_id, sent, {}, caller.name)
        await caller.audit(caller.services.db, "tool.changed" if before else "tool.created", tool_id, name=tool["name"])
        if before:
            await _save_users(caller, await _follow_tool(caller, tool_id), tool_id)
        return await _tool(caller, tool_id)


@needs("data:write")
async def delete_tool(caller: Caller, tool_id: str, force: bool) -> None:
    """With `force`, the agents that have it lose it."""
    async with shared_transaction(caller) as caller:
        name = (await _tool(caller, tool_id)).sent["tool_config"]["name"]
        for agent in (await shelf(caller).find("agent")).values():
            if tool_id in _tool_ids(agent):
                if not force:
                    raise Conflict("tool_in_use", f"The agent `{agent.id}` has this tool. Pass `force=true`.")
                prompt = {"tool_ids": [each for each in _tool_ids(agent) if each != tool_id]}
                await save_agent(caller, agent.id, agent, {"conversation_config": {"agent": {"prompt": prompt}}})
        await shelf(caller).delete(tool_id)
        await caller.audit(caller.services.db, "tool.deleted", tool_id, name=name)


@needs("data:write")
async def change_agent(caller: Caller, agent_id: str | None, patch: JsonObject) -> str:
    """With no id, it is new."""
    async with shared_transaction(caller) as caller:
        kept = (await shelf(caller).find("agent", [agent_id])).get(agent_id) if agent_id else None
        if agent_id and kept is None:
            await agents.find(caller, caller.services.db, agent_id)
            message = f"`{agent_id}` was made through Greenroom's own API. Change it at /v1/agents/{agent_id}/draft."
            refuse("", message, "edited_natively")
        agent_id = agent_id or new_id("agent")
        await save_agent(caller, agent_id, kept, patch)
        if patch.get("name"):
            await agents.patch_agent(caller, agent_id, agents.AgentPatch(display_name=patch["name"]))
        await caller.audit(caller.services.db, "agent.configured", agent_id, fields=sorted(patch))
    return agent_id
