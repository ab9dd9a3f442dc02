"""Agents, their drafts and their snapshots."""

from typing import Annotated, Literal

from fastapi import Header, Query, Response

from greenroom.api.contract.marks import Gives, Takes
from greenroom.api.inputs import IfMatch, Paged, RawBody, Who, body
from greenroom.api.routing import Routes, answer
from greenroom.document.document import Document
from greenroom.document.tests.kinds import Test
from greenroom.operations.agents import agents, drafts, snapshots, validation
from greenroom.operations.agents.agents import AgentPatch, AgentSummary
from greenroom.operations.agents.snapshots import Diff, SnapshotInFull
from greenroom.operations.agents.validation import ValidateRequest, Validation
from greenroom.operations.base.paging import Page
from greenroom.operations.runs import agent_deletion
from greenroom.store.agents.agents import SnapshotSummary

route = Routes("agents")

Saved = Annotated[Response, Gives(AgentSummary, headers=("ETag",))]


def tagged(value: object, content_hash: str | None) -> Response:
    """The draft's hash is its ETag, for `If-Match`."""
    return answer(value, headers={"ETag": f'"{content_hash}"'} if content_hash else None)


def saved(agent: AgentSummary) -> Response:
    return tagged(agent, agent.content_hash)


@route("GET /v1/agents", agents.list_agents)
async def list_agents(caller: Who, paging: Paged) -> Page[AgentSummary]:
    return await agents.list_agents(caller, paging)


@route("GET /v1/agents/{agent}", agents.get_agent)
async def get_agent(caller: Who, agent: str) -> Saved:
    return saved(await agents.get_agent(caller, agent))


@route("PATCH /v1/agents/{agent}", agents.patch_agent)
async def patch_agent(caller: Who, agent: str, patch: Annotated[AgentPatch, body(AgentPatch)]) -> Saved:
    return saved(await agents.patch_agent(caller, agent, patch))


@route("DELETE /v1/agents/{agent}", agent_deletion.delete_agent, 204)
async def delete_agent(caller: Who, agent: str) -> None:
    await agent_deletion.delete_agent(caller, agent)


@route("PUT /v1/agents/{agent}/draft", drafts.save_draft)
async def save_draft(
    caller: Who,
    agent: str,
    document: Annotated[RawBody, Takes(Document)],
    if_match: IfMatch,
    if_none_match: Annotated[Literal["*"] | None, Header()] = None,
) -> Saved:
    # No draft can meet both conditions.
    expected = if_match if not if_none_match else drafts.NO_DRAFT if if_match is None else []
    return saved(await drafts.save_draft(caller, agent, document, expected))


@route("GET /v1/agents/{agent}/draft", drafts.get_draft)
async def get_draft(caller: Who, agent: str) -> Annotated[Response, Gives(Document, headers=("ETag",))]:
    draft = await drafts.get_draft(caller, agent)
    return tagged(draft.document, draft.content_hash)


@route("PUT /v1/agents/{agent}/tests", drafts.replace_tests)
async def replace_tests(
    caller: Who, agent: str, tests: Annotated[RawBody, Takes(list[Test])], if_match: IfMatch
) -> Saved:
    return saved(await drafts.replace_tests(caller, agent, tests, if_match))


@route("PUT /v1/agents/{agent}/tests/{name:path}", drafts.put_entry)
async def put_test(
    caller: Who, agent: str, name: str, test: Annotated[RawBody, Takes(Test, named_by_path=True)], if_match: IfMatch
) -> Saved:
    return saved(await drafts.put_entry(caller, agent, "tests", name, test, if_match))


@route("DELETE /v1/agents/{agent}/tests/{name:path}", drafts.delete_entry)
async def delete_test(caller: Who, agent: str, name: str, if_match: IfMatch) -> Saved:
    return saved(await drafts.delete_entry(caller, agent, "tests", name, if_match))


@route("POST /v1/agents/{agent}/validate", validation.validate)
async def validate(caller: Who, agent: str, request: Annotated[ValidateRequest, body(ValidateRequest)]) -> Validation:
    return await validation.validate(caller, agent, request)


@route("GET /v1/agents/{agent}/snapshots", snapshots.list_snapshots)
async def list_snapshots(caller: Who, agent: str, paging: Paged) -> Page[SnapshotSummary]:
    return await snapshots.list_snapshots(caller, agent, paging)


@route("GET /v1/agents/{agent}/snapshots/{content_hash}", snapshots.get_snapshot)
async def get_snapshot(caller: Who, agent: str, content_hash: str) -> SnapshotInFull:
    return await snapshots.get_snapshot(caller, agent, content_hash)


@route("POST /v1/agents/{agent}/snapshots/{content_hash}/restore", snapshots.restore_snapshot)
async def restore_snapshot(caller: Who, agent: str, content_hash: str, if_match: IfMatch) -> Saved:
    return saved(await snapshots.restore_snapshot(caller, agent, content_hash, if_match))


@route("GET /v1/agents/{agent}/diff", snapshots.diff)
async def diff(
    caller: Who, agent: str, earlier: Annotated[str | None, Query(alias="from")] = None, to: str = "draft"
) -> Diff:
    return await snapshots.diff(caller, agent, earlier, to)


@route("POST /v1/agents/{agent}/diff", snapshots.diff_document)
async def diff_document(
    caller: Who,
    agent: str,
    document: Annotated[RawBody, Takes(Document)],
    earlier: Annotated[str | None, Query(alias="from")] = None,
) -> Diff:
    return await snapshots.diff_document(caller, agent, document, earlier)
