"""Tests and folders: the company's library."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from greenroom.api.convai import changes, test_translation
from greenroom.api.convai.routing import Paged, convai_routes, more_of
from greenroom.api.convai.test_translation import type_of
from greenroom.api.convai.wire import object_in
from greenroom.api.inputs import RawBody, Who, body
from greenroom.core import limits
from greenroom.core.jsons import JsonObject
from greenroom.document.base.strict import Label, Strict
from greenroom.operations.base.access import Caller
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.library import library
from greenroom.store.library.library import FOLDER, Entry, Filters

route = convai_routes()

TYPES = test_translation.TYPES | {FOLDER: FOLDER}
_AMONG_TESTS = "t"
"""Begins a cursor of `folders_first` once the folders are done."""


class Ids(Strict):
    test_ids: list[Label] = Field(max_length=limits.TESTS)


class Move(Strict):
    entity_ids: list[Label] = Field(min_length=1, max_length=limits.TESTS)
    move_to: Label | None = None


class Renaming(Strict):
    name: library.FolderName


class NewFolder(Renaming):
    parent_folder_id: Label | None = None


async def _summaries(caller: Caller, entries: Sequence[Entry]) -> list[JsonObject]:
    paths = {each: await library.folders_down_to(caller, each) for each in {entry.folder_id for entry in entries}}
    return [
        {
            "id": entry.id,
            "name": entry.name,
            "type": TYPES[entry.type],
            "entity_type": FOLDER if entry.type == FOLDER else "test",
            "created_at_unix_secs": int(entry.created_at.timestamp()),
            "last_updated_at_unix_secs": int(entry.updated_at.timestamp()),
            "folder_parent_id": entry.folder_id,
            "folder_path": [{"id": folder.id, "name": folder.name} for folder in paths[entry.folder_id]],
            "children_count": entry.children_count if entry.type == FOLDER else None,
        }
        for entry in entries
    ]


async def _folders_first(caller: Caller, filters: Filters, paging: Paging) -> Page[Entry]:
    cursor, folders = paging.cursor or "", []
    if not cursor.startswith(_AMONG_TESTS):
        page = await library.list_entries(caller, Filters([FOLDER], filters.search, filters.folder_id), paging)
        if page.next_cursor:
            return page
        cursor, folders = "", page.items
    tests = Filters([each for each in filters.types if each != FOLDER], filters.search, filters.folder_id)
    room = paging.limit - len(folders)
    page = await library.list_entries(caller, tests, Paging(room or 1, cursor.removeprefix(_AMONG_TESTS)))
    if not room:
        return Page(folders, _AMONG_TESTS if page.items else None)
    return Page(folders + page.items, page.next_cursor and _AMONG_TESTS + page.next_cursor)


@route("GET /v1/convai/agent-testing", library.list_entries)
async def list_tests(
    caller: Who,
    paging: Paged,
    types: Annotated[list[Literal["llm", "tool", "simulation", "folder"]], Query(default_factory=list)],
    search: str = "",
    parent_folder_id: str | None = None,
    include_folders: bool = False,
    sort_mode: Literal["default", "folders_first"] = "default",
) -> JsonObject:
    wanted = {*(types or ("llm", "tool", "simulation")), *([FOLDER] if include_folders else [])}
    filters = Filters([own for own, theirs in TYPES.items() if theirs in wanted], search, parent_folder_id)
    listing = _folders_first if sort_mode == "folders_first" and FOLDER in wanted else library.list_entries
    page = await listing(caller, filters, paging)
    return {"tests": await _summaries(caller, page.items), **more_of(page)}


@route("POST /v1/convai/agent-testing/create", changes.save_test)
async def create_test(caller: Who, sent: RawBody) -> JsonObject:
    return {"id": await changes.save_test(caller, None, object_in(sent))}


@route("POST /v1/convai/agent-testing/summaries", library.get_tests)
async def summarise_tests(caller: Who, asked: Annotated[Ids, body(Ids)]) -> JsonObject:
    summaries = await _summaries(caller, await library.get_tests(caller, asked.test_ids))
    return {"tests": {each["id"]: each for each in summaries}}


@route("POST /v1/convai/agent-testing/bulk-move", library.move)
async def move(caller: Who, asked: Annotated[Move, body(Move)]) -> JsonObject:
    await library.move(caller, library.Move(ids=asked.entity_ids, folder_id=asked.move_to))
    return {}


@route("POST /v1/convai/agent-testing/folders", library.create_folder)
async def create_folder(caller: Who, new: Annotated[NewFolder, body(NewFolder)]) -> JsonObject:
    folder = await library.create_folder(caller, library.NewFolder(name=new.name, folder_id=new.parent_folder_id))
    return {"id": folder.id, "name": folder.name}


@route("GET /v1/convai/agent-testing/folders/{test_folder_id}", library.get_folder)
async def get_folder(caller: Who, test_folder_id: str) -> JsonObject:
    return (await _summaries(caller, [await library.get_folder(caller, test_folder_id)]))[0]


@route("PATCH /v1/convai/agent-testing/folders/{test_folder_id}", library.change_folder)
async def rename_folder(caller: Who, test_folder_id: str, asked: Annotated[Renaming, body(Renaming)]) -> JsonObject:
    folder = await library.change_folder(caller, test_folder_id, library.FolderChange(name=asked.name))
    return (await _summaries(caller, [folder]))[0]


@route("DELETE /v1/convai/agent-testing/folders/{test_folder_id}", changes.delete_entry, 204)
async def delete_folder(caller: Who, test_folder_id: str, force: bool = False) -> None:
    await changes.delete_entry(caller, test_folder_id, folder=True, force=force)


@route("GET /v1/convai/agent-testing/{entity_id}", changes.sent_test)
async def get_test(caller: Who, entity_id: str) -> JsonObject:
    return await changes.sent_test(caller, entity_id) | {"id": entity_id}


@route("PUT /v1/convai/agent-testing/{entity_id}", changes.save_test)
async def replace_test(caller: Who, entity_id: str, sent: RawBody) -> JsonObject:
    await changes.save_test(caller, entity_id, test := object_in(sent))
    return test | {"id": entity_id, "type": type_of(test)}


@route("DELETE /v1/convai/agent-testing/{entity_id}", changes.delete_entry)
async def delete_test(caller: Who, entity_id: str) -> JsonObject:
    await changes.delete_entry(caller, entity_id, folder=False)
    return {}
