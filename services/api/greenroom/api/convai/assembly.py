"""An agent, its tools and library tests as one document: to save as its draft, or to run."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from greenroom.api.convai.agent_translation import SYSTEM_TARGETS, translate_agent
from greenroom.api.convai.hiding import with_hidden_kept
from greenroom.api.convai.merging import NOTHING, Held, alike, by_name, merged
from greenroom.api.convai.test_translation import Targets, translate_test, with_shared_mocks
from greenroom.api.convai.tool_translation import MadeTool, translate_tool
from greenroom.api.convai.wire import at, overlaid, refuse, translated
from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.errors import NotFound, TooLarge
from greenroom.core.jsons import JsonObject
from greenroom.core.reading import Parsed
from greenroom.document.agent.headers import with_values
from greenroom.operations.agents import agents, drafts
from greenroom.operations.base.access import Caller, needs
from greenroom.store.companies import settings
from greenroom.store.elevenlabs.objects import Repository, StoredObject

_FIELDS_SET_BY: dict[str, list[tuple[str, ...]]] = {
    "system_prompt": [("prompt", "prompt")],
    "first_message": [("first_message",)],
    "timezone": [("prompt", "timezone")],
    "variables": [("dynamic_variables",)],
    "builtin_tools": [("prompt", "built_in_tools")],
    "model": [("prompt", key) for key in ("llm", "custom_llm", "temperature", "max_tokens", "reasoning_effort")],
}


@dataclass(frozen=True, slots=True)
class Assembled:
    agent: str
    document: JsonObject
    """It can hold header values, so it is never shown."""
    names: dict[str, str]
    """Each test's name in the document, by its id."""


def shelf(caller: Caller) -> Repository:
    return Repository(caller.services.db, caller.services.vault, caller.company)


async def all_tools(caller: Caller) -> dict[str, MadeTool]:
    kept = await shelf(caller).find("tool")
    return await offload(len(kept) * 5000, lambda: {key: translate_tool(each.sent) for key, each in kept.items()})


def targets_of(tools: Mapping[str, MadeTool]) -> Targets:
    return {tool_id: each.target for tool_id, each in tools.items()} | SYSTEM_TARGETS


async def library_tests(caller: Caller, ids: Sequence[str]) -> dict[str, JsonObject]:
    if (found := await shelf(caller).library_tests(ids, limits.REQUEST_BYTES)) is None:
        raise TooLarge("too_large", f"These tests come to over {limits.REQUEST_BYTES // limits.MIB} MiB. Take fewer.")
    return found


async def _tests(caller: Caller, ids: Sequence[str], tools: Targets, known: Targets) -> dict[str, JsonObject]:
    """Those that the library has, as an agent with these tools plays them. The library's copy is what counts."""
    current, kept = await library_tests(caller, ids), await shelf(caller).find("test", ids)

    def played(test_id: str) -> JsonObject:
        test = current[test_id]
        if (own := kept.get(test_id)) is None:
            return test
        return with_shared_mocks(translate_test(own.sent, tools, known) if alike(own.made, test) else test, tools)

    return await offload(len(ids) * 5000, lambda: {each: played(each) for each in ids if each in current})


def _named_apart(tests: Mapping[str, JsonObject], taken: set[str]) -> dict[str, JsonObject]:
    """Library tests may share a name, and a document's may not."""
    named, numbers = {}, count(2)
    for test_id, test in tests.items():
        offers = chain([test["name"]], (f"{test['name'][:190]} ({number})" for number in numbers))
        taken.add(name := next(offer for offer in offers if offer not in taken))
        named[test_id] = test | {"name": name}
    return named


async def _held(caller: Caller, name: str, *, lock: bool = False) -> Held:
    db = caller.services.db
    draft = agents.draft_of(await agents.find(caller, db, name, lock=lock))
    shown, opened = (await drafts.read_snapshot(caller, draft)).value, await caller.services.snapshots.open(db, draft)
    return Held(name, shown, with_values(shown, ((header.place, header.value) for header in opened.headers)))


def _fields_set_by(patch: JsonObject) -> set[str]:
    agent = at(patch, "conversation_config", "agent")
    return {field for field, ways in _FIELDS_SET_BY.items() if any(at(agent, *way) is not None for way in ways)}


async def _translation(
    caller: Caller, name: str, sent: JsonObject, old: JsonObject, tools: Mapping[str, MadeTool], fields: Container[str]
) -> tuple[JsonObject, Targets]:
    """The company's default model is copied in only when the agent's own is set, among `fields`."""
    default = old.get("default_model")
    if default is None or "model" in fields:
        default = (await settings.settings_of(caller.services.db, caller.company)).default_model
    agent = translate_agent(name, sent, tools, default)
    # A test that was deleted natively stays in the drafts that have it, as any library test does.
    tests = old["tests"] | await _tests(caller, agent.test_ids, agent.targets, targets_of(tools))
    if unknown := [each for each in agent.test_ids if each not in tests]:
        refuse("/platform_settings/testing/attached_tests", f"The library has no test `{unknown[0]}`.")
    attached = _named_apart({each: tests[each] for each in agent.test_ids}, set())
    made = {"fields": agent.fields, "tools": by_name(agent.tools), "tests": attached, "default_model": default}
    return made, agent.targets


def patched(kept: StoredObject | None, patch: JsonObject) -> JsonObject:
    before = kept.sent if kept else {}
    return with_hidden_kept(overlaid(before, patch), before)


async def save_agent(caller: Caller, name: str, kept: StoredObject | None, patch: JsonObject) -> None:
    """Call it under `all_or_none`. With no patch, the draft catches up with its tools and tests."""
    sent, old, fields = patched(kept, patch), kept.made if kept else NOTHING, _fields_set_by(patch)
    made, _ = await _translation(caller, name, sent, old, await all_tools(caller), fields)
    draft = await _held(caller, name, lock=True) if kept else Held(name, {}, {})
    document = merged(draft, old, made, fields)
    with translated(f"the agent `{sent.get('name') or name}`"):
        await drafts.save_draft(caller, name, Parsed.of(document))
    await shelf(caller).put("agent", name, sent, made, caller.name)


@needs("data:read")
async def document_for(
    caller: Caller, agent_id: str, test_ids: Sequence[str], override: JsonObject | None = None
) -> Assembled:
    """The agent's draft, with the override, holding just these tests as the library has them now.

    With no override and all the draft's tests, it is the draft itself, unless a library test was edited natively.
    """
    ids, patch = list(dict.fromkeys(test_ids)), {key: value for key, value in (override or {}).items() if value}
    draft, tools = await _held(caller, agent_id), await all_tools(caller)
    known, attached = targets_of(tools), {}
    if kept := (await shelf(caller).find("agent", [agent_id])).get(agent_id):
        made, targets = await _translation(caller, agent_id, patched(kept, patch), kept.made, tools, ())
        attached = {each: made["tests"][each] for each in ids if each in made["tests"]}
        document = merged(draft, kept.made, made, _fields_set_by(patch), by_name(attached.values()))
    elif patch:
        refuse("/agent_config_override", f"`{agent_id}` was made through Greenroom's own API, so it takes no override.")
    else:
        document = draft.shown
        offered = {*by_name(document.get("tools", ())), *document.get("builtin_tools", ())}
        targets = {tool_id: target for tool_id, target in known.items() if target.name in offered}
    others = await _tests(caller, [each for each in ids if each not in attached], targets, known)
    if unknown := [each for each in ids if each not in attached and each not in others]:
        raise NotFound(f"The library has no test `{unknown[0]}`.")
    chosen = attached | _named_apart(others, set(by_name(attached.values())))
    in_draft = by_name(document.get("tests", ()))
    places = {name: place for place, name in enumerate(in_draft)}

    def as_filed(test: JsonObject) -> JsonObject:
        """A copy that was attached natively also says which folder it came from."""
        return test | {key: value for key, value in in_draft.get(test["name"], {}).items() if key == "folder"}

    tests = sorted(map(as_filed, chosen.values()), key=lambda test: places.get(test["name"], len(places)))
    rest = {key: value for key, value in document.items() if key != "datasets" or not value}
    return Assembled(agent_id, rest | {"tests": tests}, {each: chosen[each]["name"] for each in ids})
