"""The draft's datasets, their cases, and its evaluations."""

from dataclasses import asdict
from email.message import Message
from typing import Annotated, Literal

from fastapi import Request, Response

from greenroom.api.contract.marks import Gives, Takes
from greenroom.api.inputs import IfMatch, Paged, RawBody, Who, read_bytes
from greenroom.api.rest.agents import Saved, saved, tagged
from greenroom.api.routing import Routes, answer
from greenroom.document.datasets.datasets import Case, Dataset
from greenroom.document.datasets.evaluations import Evaluation
from greenroom.operations.agents import cases, drafts
from greenroom.operations.base.paging import Page

route = Routes("datasets")

_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": "application/jsonl",
}
_FILES = [Gives(bytes, media, headers=("Content-Disposition",)) for media in _MEDIA_TYPES.values()]


@route("GET /v1/agents/{agent}/datasets/{dataset}/cases", cases.list_cases)
async def list_cases(
    caller: Who, agent: str, dataset: str, paging: Paged, format: Literal["csv", "xlsx", "jsonl"] | None = None
) -> Annotated[Response, Gives(Page[Case]), *_FILES]:
    """A page of them, or with `format` all of them as a file."""
    if format is None:
        return answer(await cases.list_cases(caller, agent, dataset, paging))
    headers = {"Content-Disposition": f'attachment; filename="cases.{format}"'}
    return Response(await cases.export_cases(caller, agent, dataset, format), 200, headers, _MEDIA_TYPES[format])


@route("PUT /v1/agents/{agent}/datasets/{dataset}/cases", cases.upload_cases)
async def upload_cases(
    request: Annotated[Request, Takes(bytes, tuple(_MEDIA_TYPES.values()))],
    caller: Who,
    agent: str,
    dataset: str,
    if_match: IfMatch,
) -> Annotated[Response, Gives("UploadedCases", headers=("ETag",))]:
    """The body is a CSV, xlsx or JSON Lines file."""
    label = Message()
    label["content-type"] = request.headers.get("content-type", "")
    file, charset = await read_bytes(request), label.get_content_charset()
    upload = await cases.upload_cases(caller, agent, dataset, file, if_match, charset)
    shown = asdict(upload.agent) | {"cases": upload.cases, "unused_columns": upload.unused_columns}
    return tagged(shown, upload.agent.content_hash)


@route("PUT /v1/agents/{agent}/datasets/{dataset}/cases/{case:path}", cases.put_case)
async def put_case(
    caller: Who,
    agent: str,
    dataset: str,
    case: str,
    entry: Annotated[RawBody, Takes(Case, named_by_path=True)],
    if_match: IfMatch,
) -> Saved:
    return saved(await cases.put_case(caller, agent, dataset, case, entry, if_match))


@route("DELETE /v1/agents/{agent}/datasets/{dataset}/cases/{case:path}", cases.delete_case)
async def delete_case(caller: Who, agent: str, dataset: str, case: str, if_match: IfMatch) -> Saved:
    return saved(await cases.delete_case(caller, agent, dataset, case, if_match))


@route("PUT /v1/agents/{agent}/datasets/{dataset}", drafts.put_entry)
async def put_dataset(
    caller: Who,
    agent: str,
    dataset: str,
    entry: Annotated[RawBody, Takes(Dataset, named_by_path=True)],
    if_match: IfMatch,
) -> Saved:
    return saved(await drafts.put_entry(caller, agent, "datasets", dataset, entry, if_match))


@route("DELETE /v1/agents/{agent}/datasets/{dataset}", drafts.delete_entry)
async def delete_dataset(caller: Who, agent: str, dataset: str, if_match: IfMatch) -> Saved:
    return saved(await drafts.delete_entry(caller, agent, "datasets", dataset, if_match))


@route("PUT /v1/agents/{agent}/evaluations/{name:path}", drafts.put_entry)
async def put_evaluation(
    caller: Who,
    agent: str,
    name: str,
    evaluation: Annotated[RawBody, Takes(Evaluation, named_by_path=True)],
    if_match: IfMatch,
) -> Saved:
    return saved(await drafts.put_entry(caller, agent, "evaluations", name, evaluation, if_match))


@route("DELETE /v1/agents/{agent}/evaluations/{name:path}", drafts.delete_entry)
async def delete_evaluation(caller: Who, agent: str, name: str, if_match: IfMatch) -> Saved:
    return saved(await drafts.delete_entry(caller, agent, "evaluations", name, if_match))
