"""Reading, naming and cancelling invocations."""

from collections import Counter

from greenroom.api.convai.attempts import find_invocation, standing_of
from greenroom.api.convai.reporting import shown_invocation, shown_row, status_of
from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.limits import MIB
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.results.run_results import shown_run
from greenroom.operations.runs.runs import cancel_run
from greenroom.store.base.database import Sql
from greenroom.store.elevenlabs import invocations
from greenroom.store.elevenlabs.invocations import Filters, Invocation
from greenroom.verdicts.status import VERDICTS

DETAIL_BYTES = 32 * MIB
"""Of trials' records that one answer is made from, and again of tests' definitions."""
POLLED_DETAIL_BYTES = MIB
"""The same while trials are still playing, when clients ask again and again."""


@needs("data:read")
async def get_invocation(caller: Caller, invocation_id: str) -> bytes:
    """As JSON."""
    db = caller.services.db
    invocation = await find_invocation(caller, db, invocation_id)
    played = await invocations.runs_of(db, invocation.id)
    ended = all(run.finished_at for run in played)
    room = DETAIL_BYTES if ended else POLLED_DETAIL_BYTES
    standing = await standing_of(db, invocation, played, room)
    records = await invocations.records(db, [run.id for run in played], room)
    size = 1000 * len(standing.attempts) + sum(map(len, records.values()))
    return await offload(size, lambda: dumps(shown_invocation(standing, records)))


async def _row(sql: Sql, invocation: Invocation) -> JsonObject | None:
    """None if it has just expired. One run's counters spare reading its trials."""
    played = await invocations.runs_of(sql, invocation.id)
    if len(played) > 1:
        attempts = (await standing_of(sql, invocation, played)).attempts.values()
        counts = Counter(status_of(each.trial.status, each.run) for each in attempts)
        return shown_row(invocation, played, [each.version for each in attempts], counts)
    if not played or (part := await invocations.part_of(sql, invocation.id, with_tests=False)) is None:
        return None
    trials = shown_run(played[0]).trials
    counts = Counter(pending=trials.pending)
    for verdict in VERDICTS:
        counts[status_of(verdict, played[0])] += getattr(trials, verdict)
    return shown_row(invocation, played, [part.version], counts)


@needs("data:read")
async def list_invocations(caller: Caller, filters: Filters, paging: Paging) -> Page[JsonObject]:
    db = caller.services.db
    found = await invocations.newest(db, caller.company, filters, paging.before, paging.fetch)
    page = paging.page([(each.id, each) for each in found])
    return Page([row for each in page.items if (row := await _row(db, each))], page.next_cursor)


@needs("runs:write")
async def rename_invocation(caller: Caller, invocation_id: str, name: str | None) -> bytes:
    caller.require("data:read")
    async with caller.services.transaction() as sql:
        await invocations.rename(sql, (await find_invocation(caller, sql, invocation_id)).id, name)
        await caller.audit(sql, "run.renamed", invocation_id, name=name)
    return await get_invocation(caller, invocation_id)


@needs("runs:write")
async def cancel_invocation(caller: Caller, invocation_id: str) -> None:
    """The latest run goes first, so that none which was waiting gets to start."""
    db = caller.services.db
    for run in reversed(await invocations.runs_of(db, (await find_invocation(caller, db, invocation_id)).id)):
        if run.finished_at is None:
            await cancel_run(caller, run.public_id)
