"""These routes manage the test library, use its tests on agents, and make tests from conversations and trials."""

from typing import Annotated

from fastapi import APIRouter, Response

from greenroom.api.access import scope_of
from greenroom.api.documentation import ETAG, DocumentedAs, problems
from greenroom.api.inputs import CurrentCaller, IfMatch, Paged
from greenroom.api.responses import set_etag
from greenroom.api.routing import ApiRoute
from greenroom.core.parsing import Parsed
from greenroom.document.tests.kinds import Test
from greenroom.operations.base.paging import Page
from greenroom.operations.library import agent_use, library, made_tests
from greenroom.operations.library.agent_use import Attached, AttachRequest, BatchRequest
from greenroom.operations.library.library import TEST_TYPES, FolderChange, LibraryTest, Move, NewFolder, TestType
from greenroom.operations.library.made_tests import MadeTest, MakeRequest
from greenroom.operations.results.run_results import Run
from greenroom.store.library.library import FOLDER, Entry, Filters

router = APIRouter(tags=["library"], route_class=ApiRoute)


def _with_etag(response: Response, test: LibraryTest) -> LibraryTest:
    set_etag(response, library.version_of(test))
    return test


@router.post("/v1/tests/folders", status_code=201, dependencies=[scope_of(library.create_folder)])
async def create_folder(caller: CurrentCaller, new: NewFolder) -> Entry:
    return await library.create_folder(caller, new)


@router.get("/v1/tests/folders", dependencies=[scope_of(library.list_entries)])
async def list_folders(
    caller: CurrentCaller, paging: Paged, search: str = "", folder_id: str | None = None
) -> Page[Entry]:
    return await library.list_entries(caller, Filters([FOLDER], search, folder_id), paging)


@router.get("/v1/tests/folders/{folder_id}", dependencies=[scope_of(library.get_folder)])
async def get_folder(caller: CurrentCaller, folder_id: str) -> Entry:
    return await library.get_folder(caller, folder_id)


@router.patch("/v1/tests/folders/{folder_id}", dependencies=[scope_of(library.change_folder)])
async def change_folder(caller: CurrentCaller, folder_id: str, change: FolderChange) -> Entry:
    return await library.change_folder(caller, folder_id, change)


@router.delete("/v1/tests/folders/{folder_id}", status_code=204, dependencies=[scope_of(library.delete_folder)])
async def delete_folder(caller: CurrentCaller, folder_id: str, force: bool = False) -> None:
    await library.delete_folder(caller, folder_id, force)


@router.post("/v1/tests/move", status_code=204, dependencies=[scope_of(library.move)])
async def move_in_library(caller: CurrentCaller, request: Move) -> None:
    await library.move(caller, request)


@router.post("/v1/tests", status_code=201, dependencies=[scope_of(library.create_test)], responses={201: ETAG})
async def create_library_test(
    caller: CurrentCaller, response: Response, test: Annotated[Parsed, DocumentedAs(Test)], folder_id: str | None = None
) -> LibraryTest:
    return _with_etag(response, await library.create_test(caller, test, folder_id))


@router.get("/v1/tests", dependencies=[scope_of(library.list_entries)])
async def list_library_tests(
    caller: CurrentCaller, paging: Paged, search: str = "", type: TestType | None = None, folder_id: str | None = None
) -> Page[Entry]:
    return await library.list_entries(caller, Filters([type] if type else TEST_TYPES, search, folder_id), paging)


@router.get("/v1/tests/{test_id}", dependencies=[scope_of(library.get_test)], responses={200: ETAG})
async def get_library_test(caller: CurrentCaller, response: Response, test_id: str) -> LibraryTest:
    return _with_etag(response, await library.get_test(caller, test_id))


@router.put("/v1/tests/{test_id}", dependencies=[scope_of(library.replace_test)], responses={200: ETAG})
async def replace_library_test(
    caller: CurrentCaller,
    response: Response,
    test_id: str,
    test: Annotated[Parsed, DocumentedAs(Test)],
    if_match: IfMatch,
) -> LibraryTest:
    return _with_etag(response, await library.replace_test(caller, test_id, test, if_match))


@router.delete("/v1/tests/{test_id}", status_code=204, dependencies=[scope_of(library.delete_test)])
async def delete_library_test(caller: CurrentCaller, test_id: str) -> None:
    await library.delete_test(caller, test_id)


@router.post("/v1/agents/{agent}/library/attach", dependencies=[scope_of(agent_use.attach)])
async def attach_library_tests(
    caller: CurrentCaller, agent: str, request: AttachRequest, if_match: IfMatch
) -> Attached:
    return await agent_use.attach(caller, agent, request, if_match)


@router.post(
    "/v1/agents/{agent}/library/runs",
    status_code=202,
    dependencies=[scope_of(agent_use.run_batch)],
    responses=problems(402),
)
async def run_library_tests(caller: CurrentCaller, agent: str, request: BatchRequest) -> Run:
    return await agent_use.run_batch(caller, agent, request)


@router.post("/v1/conversations/{conversation_id}/test", dependencies=[scope_of(made_tests.from_conversation)])
async def make_test_from_conversation(caller: CurrentCaller, conversation_id: str, request: MakeRequest) -> MadeTest:
    return await made_tests.from_conversation(caller, conversation_id, request)


@router.post("/v1/trials/{trial_id}/test", dependencies=[scope_of(made_tests.from_trial)])
async def make_test_from_trial(caller: CurrentCaller, trial_id: str, request: MakeRequest) -> MadeTest:
    return await made_tests.from_trial(caller, trial_id, request)
