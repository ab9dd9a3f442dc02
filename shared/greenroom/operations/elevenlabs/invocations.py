"""These operations read, rename and cancel ElevenLabs' test invocations."""

from collections import Counter

from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.limits import MIB
from greenroom.document.base.strict import Label, Strict
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.paging import Page, Paging
from greenroom.operations.elevenlabs.gate_result import find_gate_result
from greenroom.operations.elevenlabs.invocation_json import render_invocation, render_list_item, translate_status
from greenroom.operations.elevenlabs.invocation_state import find_invocation, load_state
from greenroom.operations.results.run_results import present_run
from greenroom.operations.runs.runs import cancel_run
from greenroom.store.elevenlabs import invocations
from greenroom.store.elevenlabs.invocations import Filters, Invocation
from greenroom.verdicts.status import VERDICTS

DETAIL_BYTES = 32 * MIB
"""The most bytes of trial records that one answer is made from, and likewise of test definitions."""
POLLED_DETAIL_BYTES = MIB
"""The same limit while trials are still playing, when clients ask again and again."""


class InvocationRename(Strict):
    name: Label | None = None
    """Null removes the name. If this is left out, the name stays."""


@needs("data:read")
async def get_invocation(caller: Caller, invocation_id: str) -> bytes:
    """Return the invocation, encoded as JSON."""
    db = caller.services.db
    invocation = await find_invocation(caller, db, invocation_id)
    runs = await invocations.runs_of(db, invocation.id)
    ended = all(run.finished_at for run in runs)
    max_bytes = DETAIL_BYTES if ended else POLLED_DETAIL_BYTES
    state = await load_state(db, invocation, runs, max_bytes)
    records = await invocations.records(db, [run.id for run in runs], max_bytes)
    size = 1000 * len(state.attempts) + sum(map(len, records.values()))
    gate = await find_gate_result(caller, runs, {each.trial.status for each in state.attempts.values()})
    return await offload(size, lambda: dumps(render_invocation(state, records, gate)))


async def _read_list_item(caller: Caller, invocation: Invocation) -> JsonObject | None:
    """Return the invocation's item in a list, or None if it has just expired."""
    sql = caller.services.db
    runs = await invocations.runs_of(sql, invocation.id)
    if len(runs) > 1:
        attempts = (await load_state(sql, invocation, runs)).attempts.values()
        counts = Counter(translate_status(each.trial.status, each.run) for each in attempts)
        versions = [each.version for each in attempts]
    elif runs and (part := await invocations.part_of(sql, invocation.id, with_tests=False)):
        # A single run has counters, so its trials need not be read.
        trials, versions = present_run(runs[0]).trials, [part.version]
        counts = Counter(pending=trials.pending)
        for verdict in VERDICTS:
            counts[translate_status(verdict, runs[0])] += getattr(trials, verdict)
    else:
        return None
    if gate := await find_gate_result(caller, runs, [status for status, count in counts.items() if count]):
        counts[gate.status] += 1
    return render_list_item(invocation, runs, versions, counts)


@needs("data:read")
async def list_invocations(
    caller: Caller,
    paging: Paging,
    *,
    agent_id: str | None,
    test_id: str | None,
    version_id: str | None,
    search: str | None,
    start_time: int | None,
    end_time: int | None,
) -> Page[JsonObject]:
    """List the invocations that match every filter given, the newest first. The times are in Unix seconds."""
    db = caller.services.db
    filters = Filters(
        agent_id=agent_id,
        test_id=test_id,
        version_id=version_id,
        search=search,
        start_time=start_time,
        end_time=end_time,
    )
    found = await invocations.list_invocations(db, caller.company, filters, paging.before, paging.fetch)
    page = paging.page([(each.id, each) for each in found])
    return Page([row for each in page.items if (row := await _read_list_item(caller, each))], page.next_cursor)


@needs("runs:write")
async def rename_invocation(caller: Caller, invocation_id: str, request: InvocationRename) -> bytes:
    """Rename the invocation, and return it encoded as JSON."""
    caller.require("data:read")
    if "name" in request.model_fields_set:
        async with caller.services.transaction() as sql:
            await invocations.rename(sql, (await find_invocation(caller, sql, invocation_id)).id, request.name)
            await caller.audit(sql, "run.renamed", invocation_id, name=request.name)
    return await get_invocation(caller, invocation_id)


@needs("runs:write")
async def cancel_invocation(caller: Caller, invocation_id: str) -> None:
    """Cancel the invocation's unfinished runs. The latest goes first, so that none which was waiting gets to start."""
    db = caller.services.db
    for run in reversed(await invocations.runs_of(db, (await find_invocation(caller, db, invocation_id)).id)):
        if run.finished_at is None:
            await cancel_run(caller, run.public_id)
