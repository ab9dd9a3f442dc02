"""`Idempotency-Key` over HTTP: which answers are kept, and how they are given again."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from greenroom.api.inputs import key_of, read_bytes, services_of
from greenroom.api.problems import problem, problem_of
from greenroom.core.errors import BadInput, Fault, GreenroomError
from greenroom.core.jsons import dumps, loads
from greenroom.operations.idempotency import claim_for, trying
from greenroom.operations.services import aside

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


def _partly_answered(error: GreenroomError) -> Response:
    """It is no 5xx, because clients send those again until they heal, and this will not."""
    detail = (
        "The first try of this message failed after its tools had run, so it was not run again. "
        f"`partial` has what was done. To go on, send a new message with a new `{HEADER}`. The failure: {error.detail}"
    )
    return problem(409, "partly_answered", detail, error.facts)


async def answer_once(request: Request, answering: Callable[[], Awaitable[Response]], contact: str | None) -> Response:
    """For a request with the header, from a caller who has been let in."""
    key = request.headers[HEADER]
    if not 1 <= len(key) <= _LONGEST_KEY:
        raise BadInput("invalid_request", [Fault("", f"An `{HEADER}` has 1 to {_LONGEST_KEY} characters.")])
    caller = getattr(request.state, "caller", None)
    said = request.scope["query_string"] + b"\n" + await read_bytes(request)
    scope = (caller.company if caller else None, key_of(request) or "", request.scope["path"], key)
    claim = await aside(len(said), lambda: claim_for(*scope, said))
    async with trying(services_of(request), claim) as this:
        if this.answer is not None:
            return _replayed(this.answer)
        this.contact_id = contact
        request.state.outlives_caller = True
        try:
            response = await _whole(await answering())
        except GreenroomError as error:
            kept = _partly_answered(error) if "partial" in error.facts else problem_of(error)
            if kept.status_code not in _NOT_KEPT:
                this.answer = _packed(kept)
            raise
        if response.status_code not in _NOT_KEPT:
            this.answer = _packed(response)
        return response
