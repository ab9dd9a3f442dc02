"""These operations read and save tests and folders for ElevenLabs' clients.

They work on the company's library. The drafts that have a test are saved in the same transaction as the test.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field

from greenroom.core import limits
from greenroom.core.errors import NotFound
from greenroom.core.jsons import JsonObject
from greenroom.core.parsing import Parsed
from greenroom.document.base.strict import Label, Strict
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs.documents import (
    load_library_tests,
    load_targets,
    refresh_drafts,
    repository,
    save_agent,
)
from greenroom.operations.elevenlabs.draft_merge import DraftParts, same_json
from greenroom.operations.elevenlabs.secret_values import read_body
from greenroom.operations.elevenlabs.translation.parsing import faults_in_translation, refuse
from greenroom.operations.elevenlabs.translation.tests import TEST_TYPES, translate_test, type_of
from greenroom.operations.library import library
from greenroom.operations.library.transaction import shared_transaction
from greenroom.store.library.library import FOLDER, Entry, Filters

EntryType = Literal["llm", "tool", "simulation", "folder"]

_ENTRY_TYPES = TEST_TYPES | {FOLDER: FOLDER}
_TESTS_CURSOR = "t"
"""In a list with the folders first, a cursor begins with this once all the folders have been given."""


class SummaryRequest(Strict):
    test_ids: list[Label] = Field(max_length=limits.TESTS)


class BulkMove(Strict):
    entity_ids: list[Label] = Field(min_length=1, max_length=limits.TESTS)
    move_to: Label | None = None


class FolderRename(Strict):
    name: library.FolderName


class FolderCreation(FolderRename):
    parent_folder_id: Label | None = None


async def _summarise(caller: Caller, entries: Sequence[Entry]) -> list[JsonObject]:
    paths = {each: await library.folder_path(caller, each) for each in {entry.folder_id for entry in entries}}
    return [
        {
            "id": entry.id,
            "name": entry.name,
            "type": _ENTRY_TYPES[entry.type],
            "entity_type": FOLDER if entry.type == FOLDER else "test",
            "created_at_unix_secs": int(entry.created_at.timestamp()),
            "last_updated_at_unix_secs": int(entry.updated_at.timestamp()),
            "folder_parent_id": entry.folder_id,
            "folder_path": [{"id": folder.id, "name": folder.name} for folder in paths[entry.folder_id]],
            "children_count": entry.children_count if entry.type == FOLDER else None,
        }
        for entry in entries
    ]


async def _list_folders_first(caller: Caller, filters: Filters, paging: Paging) -> Page[Entry]:
    cursor, folders = paging.cursor or "", []
    if not cursor.startswith(_TESTS_CURSOR):
        page = await library.list_entries(caller, replace(filters, types=[FOLDER]), paging)
        if page.next_cursor:
            return page
        cursor, folders = "", page.items
    only_tests = replace(filters, types=[each for each in filters.types if each != FOLDER])
    room = paging.limit - len(folders)
    page = await library.list_entries(caller, only_tests, Paging(room or 1, cursor.removeprefix(_TESTS_CURSOR)))
    if not room:
        return Page(folders, _TESTS_CURSOR if page.items else None)
    return Page(folders + page.items, page.next_cursor and _TESTS_CURSOR + page.next_cursor)


@needs("data:read")
async def list_tests(
    caller: Caller,
    paging: Paging,
    *,
    types: Sequence[EntryType],
    search: str,
    folder_id: str | None,
    include_folders: bool,
    folders_first: bool,
) -> Page[JsonObject]:
    """List summaries of the library's entries of these types. With no `types`, list tests of every type."""
    wanted = {*(types or TEST_TYPES.values()), *([FOLDER] if include_folders else [])}
    own_types = [own for own, theirs in _ENTRY_TYPES.items() if theirs in wanted]
    list_page = _list_folders_first if folders_first and FOLDER in wanted else library.list_entries
    page = await list_page(caller, Filters(types=own_types, search=search, folder_id=folder_id), paging)
    return Page(await _summarise(caller, page.items), page.next_cursor)


@needs("data:read")
async def summarise_tests(caller: Caller, request: SummaryRequest) -> dict[str, JsonObject]:
    """Return each test's summary, by its id."""
    summaries = await _summarise(caller, await library.get_tests(caller, request.test_ids))
    return {each["id"]: each for each in summaries}


class _ClientTest(NamedTuple):
    """A library test as ElevenLabs' clients read it."""

    content: JsonObject
    """The test as it was sent, or only an outline if it is native."""
    is_native: bool
    """Whether it was made or edited through Greenroom's own API."""


async def _read_test(caller: Caller, test_id: str) -> _ClientTest:
    if (test := (await load_library_tests(caller, [test_id])).get(test_id)) is None:
        raise NotFound(f"The library has no test `{test_id}`.")
    stored = (await repository(caller).find("test", [test_id])).get(test_id)
    if stored and same_json(stored.made, test):
        return _ClientTest(stored.sent, is_native=False)
    # An outline states no check, so that a copy of it is refused and cannot be mistaken for the test.
    outline = {"name": test["name"], "type": TEST_TYPES[test.get("type", "script")], "greenroom_test": test}
    return _ClientTest(outline, is_native=True)


@needs("data:read")
async def get_test(caller: Caller, test_id: str) -> JsonObject:
    return (await _read_test(caller, test_id)).content | {"id": test_id}


def _refuse_changed_outline(test_id: str, outline: JsonObject, sent: JsonObject) -> None:
    """Refuse a change to a native test. Its outline may come back unchanged, as when all are pulled and pushed."""
    if any(value and key != "id" and not same_json(value, outline.get(key)) for key, value in sent.items()):
        message = (
            f"The test `{outline['name']}` was made or edited through Greenroom's own API. It can be attached and run "
            f"here, but is changed only at /v1/tests/{test_id}."
        )
        refuse("", message, "edited_natively")


async def _save_test(caller: Caller, test_id: str | None, sent: JsonObject) -> str:
    """Save the test, its translation and the drafts that have it, and return its id. With no id, create it."""
    known = await load_targets(caller)
    translated, folder_id = translate_test(sent, known, known), sent.get("parent_folder_id")
    with faults_in_translation("the test"):
        if test_id:
            await library.replace_test(caller, test_id, Parsed.of(translated))
            if folder_id:
                await library.move(caller, library.Move(ids=[test_id], folder_id=folder_id))
        else:
            test_id = (await library.create_test(caller, Parsed.of(translated), folder_id)).id
    content = {key: value for key, value in sent.items() if key not in ("id", "parent_folder_id")}
    await repository(caller).put("test", test_id, content | {"type": type_of(sent)}, translated, caller.name)
    await refresh_drafts(caller, {test_id})
    return test_id


@needs("data:write")
async def create_test(caller: Caller, body: Parsed) -> str:
    """Add a test to the library, and return its id."""
    sent = read_body(body)
    async with shared_transaction(caller) as writer:
        return await _save_test(writer, None, sent)


@needs("data:write")
async def replace_test(caller: Caller, test_id: str, body: Parsed) -> JsonObject:
    sent = read_body(body)
    async with shared_transaction(caller) as writer:
        current = await _read_test(writer, test_id)
        if current.is_native:
            _refuse_changed_outline(test_id, current.content, sent)
        else:
            await _save_test(writer, test_id, sent)
    return sent | {"id": test_id, "type": type_of(sent)}


@asynccontextmanager
async def _detach_deleted_tests(caller: Caller) -> AsyncIterator[None]:
    """When the block ends, detach from their agents the tests that it deleted."""
    agents = (await repository(caller).find("agent")).values()
    attached = {agent.id: list(DraftParts.from_json(agent.made).tests) for agent in agents}
    before = {agent_id: list(await load_library_tests(caller, ids)) for agent_id, ids in attached.items()}
    yield
    for agent in agents:
        if deleted := before[agent.id] - (await load_library_tests(caller, before[agent.id])).keys():
            left = [{"test_id": each} for each in attached[agent.id] if each not in deleted]
            await save_agent(caller, agent.id, agent, {"platform_settings": {"testing": {"attached_tests": left}}})


@needs("data:write")
async def delete_test(caller: Caller, test_id: str) -> None:
    async with shared_transaction(caller) as writer, _detach_deleted_tests(writer):
        await library.delete_test(writer, test_id)


@needs("data:write")
async def move_entries(caller: Caller, request: BulkMove) -> None:
    await library.move(caller, library.Move(ids=request.entity_ids, folder_id=request.move_to))


@needs("data:write")
async def create_folder(caller: Caller, request: FolderCreation) -> JsonObject:
    folder = await library.create_folder(
        caller, library.NewFolder(name=request.name, folder_id=request.parent_folder_id)
    )
    return {"id": folder.id, "name": folder.name}


@needs("data:read")
async def get_folder(caller: Caller, folder_id: str) -> JsonObject:
    return (await _summarise(caller, [await library.get_folder(caller, folder_id)]))[0]


@needs("data:write")
async def rename_folder(caller: Caller, folder_id: str, request: FolderRename) -> JsonObject:
    folder = await library.change_folder(caller, folder_id, library.FolderChange(name=request.name))
    return (await _summarise(caller, [folder]))[0]


@needs("data:write")
async def delete_folder(caller: Caller, folder_id: str, *, force: bool) -> None:
    """Delete a folder. If it is not empty, refuse, or with `force` delete what it holds too."""
    async with shared_transaction(caller) as writer, _detach_deleted_tests(writer):
        await library.delete_folder(writer, folder_id, force)
