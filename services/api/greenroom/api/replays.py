"""`Idempotency-Key` over HTTP: which answers are kept, and how they are given again."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from greenroom.api.inputs import key_of, read_bytes, services_of
from greenroom.api.problems import PROBLEM, problem, problem_of
from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault, GreenroomError
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.operations.base.idempotency import claim_for, trying

HEADER = "Idempotency-Key"
_LONGEST_KEY = 255
_NOT_KEPT = frozenset({401, 408, 429, *range(500, 600)})


def _packed(response: Response) -> bytes:
    return dumps([response.status_code, dict(response.headers)]) + b"\n" + response.body


def _replayed(packed: bytes) -> Response:
    head, _, body = packed.partition(b"\n")
    status, headers = loads(head)
    return Response(body, status, headers | {"Idempotent-Replayed": "true"})


async def _whole(response: Response) -> Response:
    """A stream is read to its end here, so that a caller who hangs up cannot cut it short."""
    if not isinstance(response, StreamingResponse):
        return response
    chunks = [chunk.encode() if isinstance(chunk, str) else chunk async for chunk in response.body_iterator]
    return Response(b"".join(chunks), response.status_code, response.headers, background=response.background)


def _for_retries(response: Response) -> bytes | None:
    """A turn that failed after its tools ran is kept as a 409, because clients send a 5xx again until it heals."""
    if response.status_code not in _NOT_KEPT:
        return _packed(response)
    failure = loads(bytes(response.body)) if response.media_type == PROBLEM else {}
    if "partial" not in failure:
        return None
    facts = {name: value for name, value in failure.items() if name not in ("title", "status", "code", "detail")}
    return _partly_answered(f"failed after its tools had run ({failure['detail']})", facts)


def _cut_short(done: object) -> bytes:
    return _partly_answered("was stored, but the server stopped before it answered", {"partial": loads(dumps(done))})


def _partly_answered(what_happened: str, facts: JsonObject) -> bytes:
    detail = (
        f"The first try of this message {what_happened}, so it was not run again. `partial` has what was done. "
        f"To go on, send a new message with a new `{HEADER}`."
    )
    return _packed(problem(409, "partly_answered", detail, facts, {"x-should-retry": "false"}))


async def answer_once(request: Request, answering: Callable[[], Awaitable[Response]]) -> Response:
    """For a request with the header, from a caller who has been let in."""
    key = request.headers[HEADER]
    if not 1 <= len(key) <= _LONGEST_KEY:
        raise BadInput("invalid_request", [Fault("", f"An `{HEADER}` has 1 to {_LONGEST_KEY} characters.")])
    caller = getattr(request.state, "caller", None)
    said = request.scope["query_string"] + b"\n" + await read_bytes(request)
    scope = (caller.company if caller else None, key_of(request) or "", request.scope["path"], key)
    claim = await offload(len(said), lambda: claim_for(*scope, said))
    async with trying(services_of(request), claim, _cut_short) as this:
        if this.answer is not None:
            return _replayed(this.answer)
        request.state.outlives_caller = True
        try:
            response = await _whole(await answering())
        except GreenroomError as error:
            response = problem_of(error)
            this.answer = _for_retries(response)
            raise
        this.answer = _for_retries(response)
        return response
