"""The test library, and tests made from conversations."""

from typing import Annotated

from fastapi import Response

from greenroom.api.contract.marks import SPENDS, Gives, Takes
from greenroom.api.inputs import IfMatch, Paged, RawBody, Who, body
from greenroom.api.routing import Routes, answer
from greenroom.document.tests.kinds import Test
from greenroom.operations.base.paging import Page
from greenroom.operations.library import agent_use, library, made_tests
from greenroom.operations.library.agent_use import Attached, AttachRequest, BatchRequest
from greenroom.operations.library.library import TEST_TYPES, FolderChange, LibraryTest, Move, NewFolder, TestType
from greenroom.operations.library.made_tests import MadeTest, MakeRequest
from greenroom.operations.results.run_results import Run
from greenroom.store.library.library import FOLDER, Entry, Filters

route = Routes("library")

Make = Annotated[MakeRequest, body(MakeRequest)]
Tagged = Annotated[Response, Gives(LibraryTest, headers=("ETag",))]


def _tagged(test: LibraryTest, status: int = 200) -> Response:
    return answer(test, status, headers={"ETag": f'"{library.version_of(test)}"'})


@route("POST /v1/tests/folders", library.create_folder, 201)
async def create_folder(caller: Who, new: Annotated[NewFolder, body(NewFolder)]) -> Entry:
    return await library.create_folder(caller, new)


@route("GET /v1/tests/folders", library.list_entries)
async def list_folders(caller: Who, paging: Paged, search: str = "", folder_id: str | None = None) -> Page[Entry]:
    return await library.list_entries(caller, Filters([FOLDER], search, folder_id), paging)


@route("GET /v1/tests/folders/{folder_id}", library.get_folder)
async def get_folder(caller: Who, folder_id: str) -> Entry:
    return await library.get_folder(caller, folder_id)


@route("PATCH /v1/tests/folders/{folder_id}", library.change_folder)
async def change_folder(caller: Who, folder_id: str, change: Annotated[FolderChange, body(FolderChange)]) -> Entry:
    return await library.change_folder(caller, folder_id, change)


@route("DELETE /v1/tests/folders/{folder_id}", library.delete_folder, 204)
async def delete_folder(caller: Who, folder_id: str, force: bool = False) -> None:
    await library.delete_folder(caller, folder_id, force)


@route("POST /v1/tests/move", library.move, 204)
async def move_in_library(caller: Who, request: Annotated[Move, body(Move)]) -> None:
    await library.move(caller, request)


@route("POST /v1/tests", library.create_test, 201)
async def create_library_test(
    caller: Who, test: Annotated[RawBody, Takes(Test)], folder_id: str | None = None
) -> Tagged:
    return _tagged(await library.create_test(caller, test, folder_id), 201)


@route("GET /v1/tests", library.list_entries)
async def list_library_tests(
    caller: Who, paging: Paged, search: str = "", type: TestType | None = None, folder_id: str | None = None
) -> Page[Entry]:
    return await library.list_entries(caller, Filters([type] if type else TEST_TYPES, search, folder_id), paging)


@route("GET /v1/tests/{test_id}", library.get_test)
async def get_library_test(caller: Who, test_id: str) -> Tagged:
    return _tagged(await library.get_test(caller, test_id))


@route("PUT /v1/tests/{test_id}", library.replace_test)
async def replace_library_test(
    caller: Who, test_id: str, test: Annotated[RawBody, Takes(Test)], if_match: IfMatch
) -> Tagged:
    return _tagged(await library.replace_test(caller, test_id, test, if_match))


@route("DELETE /v1/tests/{test_id}", library.delete_test, 204)
async def delete_library_test(caller: Who, test_id: str) -> None:
    await library.delete_test(caller, test_id)


@route("POST /v1/agents/{agent}/library/attach", agent_use.attach)
async def attach_library_tests(
    caller: Who, agent: str, request: Annotated[AttachRequest, body(AttachRequest)], if_match: IfMatch
) -> Attached:
    return await agent_use.attach(caller, agent, request, if_match)


@route("POST /v1/agents/{agent}/library/runs", agent_use.run_batch, 202)
async def run_library_tests(
    caller: Who, agent: str, request: Annotated[BatchRequest, body(BatchRequest)]
) -> Annotated[Run, SPENDS]:
    return await agent_use.run_batch(caller, agent, request)


@route("POST /v1/conversations/{conversation_id}/test", made_tests.from_conversation)
async def make_test_from_conversation(caller: Who, conversation_id: str, request: Make) -> MadeTest:
    return await made_tests.from_conversation(caller, conversation_id, request)


@route("POST /v1/trials/{trial_id}/test", made_tests.from_trial)
async def make_test_from_trial(caller: Who, trial_id: str, request: Make) -> MadeTest:
    return await made_tests.from_trial(caller, trial_id, request)
