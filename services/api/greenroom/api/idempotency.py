"""This decides which answers are stored under an `Idempotency-Key`, and replays them to retries."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from greenroom.api.access import key_of
from greenroom.api.bodies import read_bytes
from greenroom.api.inputs import services_of
from greenroom.api.problems import PROBLEM, problem, problem_of
from greenroom.core.concurrency import offload
from greenroom.core.errors import BadInput, Fault, GreenroomError
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.operations.base.idempotency import attempt_request, claim_for

HEADER = "Idempotency-Key"
LONGEST_KEY = 255
_NOT_STORED = frozenset({401, 408, 429, *range(500, 600)})


def _pack(response: Response) -> bytes:
    return dumps([response.status_code, dict(response.headers)]) + b"\n" + response.body


def _replay(packed: bytes) -> Response:
    head, _, body = packed.partition(b"\n")
    status, headers = loads(head)
    return Response(body, status, headers | {"Idempotent-Replayed": "true"})


async def _read_stream(response: Response) -> Response:
    """Read a streamed response to its end, so that a client that disconnects cannot cut it short."""
    if not isinstance(response, StreamingResponse):
        return response
    chunks = [chunk.encode() if isinstance(chunk, str) else chunk async for chunk in response.body_iterator]
    return Response(b"".join(chunks), response.status_code, response.headers, background=response.background)


def _answer_to_store(response: Response) -> bytes | None:
    """Return what retries should be given, or None if they should do the work again.

    A turn that failed after its tools ran is stored as a 409, because clients keep retrying a 5xx.
    """
    if response.status_code not in _NOT_STORED:
        return _pack(response)
    failure = loads(bytes(response.body)) if response.media_type == PROBLEM else {}
    if "partial" not in failure:
        return None
    facts = {name: value for name, value in failure.items() if name not in ("title", "status", "code", "detail")}
    return _pack_partial_answer(f"failed after its tools had run ({failure['detail']})", facts)


def _answer_if_interrupted(done: object) -> bytes:
    return _pack_partial_answer(
        "was stored, but the server stopped before it answered", {"partial": loads(dumps(done))}
    )


def _pack_partial_answer(what_happened: str, facts: JsonObject) -> bytes:
    detail = (
        f"The first try of this message {what_happened}, so it was not run again. `partial` has what was done. "
        f"To go on, send a new message with a new `{HEADER}`."
    )
    return _pack(problem(409, "partly_answered", detail, facts, {"x-should-retry": "false"}))


async def answer_once(request: Request, respond: Callable[[], Awaitable[Response]]) -> Response:
    """Answer an authenticated request that has the header, or replay the answer to its first try."""
    key = request.headers[HEADER]
    if not 1 <= len(key) <= LONGEST_KEY:
        raise BadInput("invalid_request", [Fault("", f"An `{HEADER}` has 1 to {LONGEST_KEY} characters.")])
    caller = getattr(request.state, "caller", None)
    content = request.scope["query_string"] + b"\n" + await read_bytes(request)
    scope = (caller.company if caller else None, key_of(request) or "", request.scope["path"], key)
    claim = await offload(len(content), lambda: claim_for(*scope, content))
    async with attempt_request(services_of(request), claim, _answer_if_interrupted) as attempt:
        if attempt.answer is not None:
            return _replay(attempt.answer)
        request.state.outlives_caller = True
        try:
            response = await _read_stream(await respond())
        except GreenroomError as error:
            response = problem_of(error)
            attempt.answer = _answer_to_store(response)
            raise
        attempt.answer = _answer_to_store(response)
        return response
