"""A run's progress as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated, get_args

from fastapi import Header, Query, Response
from fastapi.responses import StreamingResponse

from greenroom.api.contract.marks import EVENT_STREAM, Gives
from greenroom.api.inputs import Who
from greenroom.api.routing import Routes
from greenroom.core.jsons import dumps
from greenroom.operations.results import run_events

route = Routes("runs")

_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_EVENTS = {kind.type: kind for kind in get_args(run_events.RunEvent)}


async def _framed(events: run_events.Events) -> AsyncIterator[bytes]:
    yield b"retry: 1000\n\n"
    async for each in events:
        if each is None:
            yield b": heartbeat\n\n"
        else:
            event_id, event = each
            yield f"id: {event_id}\nevent: {event.type}\ndata: ".encode() + dumps(event) + b"\n\n"


@route("GET /v1/runs/{run_id}/events", run_events.follow_run)
async def follow_run(
    caller: Who,
    run_id: str,
    token: Annotated[str | None, Query(description="As in the run's `events_url`. It stands in for a key")] = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Annotated[Response, Gives("ServerSentEvent", EVENT_STREAM, events=_EVENTS), Gives(None, status=204)]:
    events = await run_events.follow_run(caller, run_id, last_event_id)
    if events is None:
        # EventSource reconnects whenever a stream ends. A 204 tells it to stop.
        return Response(status_code=204, headers=_UNBUFFERED)
    return StreamingResponse(_framed(events), headers=_UNBUFFERED, media_type="text/event-stream")
