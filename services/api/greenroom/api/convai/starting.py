"""Starting an invocation's runs.

A test that the draft holds is played on the draft itself, so that the gate hears of its failure whatever is run beside
it. Other tests, and any on a changed agent, are played in a run of their own on a stand-in.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from greenroom.api.convai.assembly import document_for, library_tests, shelf
from greenroom.api.convai.attempts import find_invocation, standing_of
from greenroom.api.convai.merging import alike
from greenroom.api.convai.run_requests import Resubmission, RunTests
from greenroom.api.convai.wire import refuse, translated
from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.reading import Parsed
from greenroom.document.snapshots.fingerprints import shared_tests
from greenroom.document.snapshots.snapshot import Snapshot, agent_digest
from greenroom.operations.agents.agents import draft_of, find
from greenroom.operations.agents.content import Content, draft_or_stand_in, posted_content
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.logs import log_queued
from greenroom.operations.results.run_results import find_run
from greenroom.operations.runs.planning import RunRequest
from greenroom.operations.runs.runs import ReadyRun, against_live, enqueue, prepare_run
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql
from greenroom.store.elevenlabs import invocations
from greenroom.store.elevenlabs.invocations import Part
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.status import passes_needed

_TEST_TYPES = {"tool_call": "tool_call", "simulation": "simulation"}


@dataclass(frozen=True, slots=True)
class _Planned:
    ready: ReadyRun
    test_ids: list[str]
    """By position in the run."""
    part: Part


async def _is_drafts_agent(caller: Caller, agent: StoredAgent, stand_in: Content) -> bool:
    draft, posted = await caller.services.snapshots.open(caller.services.db, draft_of(agent)), stand_in.source
    assert isinstance(posted, Snapshot)
    return agent_digest(posted.agent_part, posted.headers) == agent_digest(draft.part, draft.headers)


async def _ready(caller: Caller, content: Content, repeats: Mapping[str, int], *, may_count: bool) -> ReadyRun:
    """`repeats` is by test name."""
    is_all = len(repeats) == len(content.suite.tests) and not content.suite.datasets
    request = RunRequest(
        only=None if is_all else list(repeats), repeat=min(repeats.values()), counts_for_gate=may_count
    )
    ready = await prepare_run(caller, content, request)
    tests = [
        replace(each, planned=repeats[each.name], needed=passes_needed(repeats[each.name], test.min_pass_rate))
        for each, (_, test) in zip(ready.plan.tests, ready.plan.chosen_tests, strict=True)
    ]
    return replace(ready, plan=replace(ready.plan, tests=tests), waits_turn=True)


async def _definitions(caller: Caller, test_ids: Sequence[str]) -> dict[str, JsonObject]:
    """Each test as it was sent, where the library still holds that."""
    current, kept = await library_tests(caller, test_ids), await shelf(caller).find("test", test_ids)
    return {
        test_id: {key: value for key, value in each.sent.items() if key != "name"}
        for test_id, each in kept.items()
        if test_id in current and alike(each.made, current[test_id])
    }


async def _plan(
    caller: Caller,
    agent_id: str,
    chosen: Mapping[str, JsonObject],
    repeats: Mapping[str, int],
    override: JsonObject | None,
    *,
    may_count: bool,
) -> list[_Planned]:
    """`chosen` is what to echo of each test. It and `repeats` are by test id."""
    assembled = await document_for(caller, agent_id, list(chosen), override)
    definitions = await _definitions(caller, list(chosen))
    agent = await find(caller, caller.services.db, assembled.agent)
    draft, ids = await draft_or_stand_in(caller, agent.name, agent, None), {v: k for k, v in assembled.names.items()}
    planned, held = [], set[str]()
    with translated("the agent with these tests"):
        stand_in = await posted_content(caller, agent, Parsed.of(assembled.document))
        if is_own := await _is_drafts_agent(caller, agent, stand_in):
            parts = draft.suite_part, stand_in.suite_part
            held = await offload(sum(map(len, parts)), lambda: shared_tests(*parts))
        counts = may_count and override is None and held == ids.keys()
        for content, names in ((draft, held), (stand_in, ids.keys() - held)):
            if not names:
                continue
            ready = await _ready(caller, content, {n: repeats[ids[n]] for n in sorted(names)}, may_count=counts)
            ready = await against_live(caller, agent, ready)
            test_ids = [ids[test.name] for test in ready.plan.tests]
            tests = [
                chosen[ids[test.name]] | {"test_name": test.name, "test_type": _TEST_TYPES.get(test.type, "llm")}
                for _, test in ready.plan.chosen_tests
            ]
            version = draft.content_hash if is_own else None
            part = Part(version, dumps(tests), dumps([definitions.get(each) for each in test_ids]), None)
            planned.append(_Planned(ready, test_ids, part))
    return planned


async def _enqueue(caller: Caller, sql: Sql, agent_id: str, planned: Sequence[_Planned]) -> list[StoredRun]:
    agent = await find(caller, sql, agent_id, lock=True)
    return [await find_run(caller, sql, await enqueue(caller, sql, agent, each.ready)) for each in planned]


def _announce(caller: Caller, started: Sequence[StoredRun]) -> None:
    caller.services.signals.wake_workers()
    for run in started:
        log_queued(run.public_id)


@needs("runs:write")
async def run_tests(caller: Caller, agent_id: str, request: RunTests) -> str:
    """The invocation's id. A test that is listed twice is played twice as often."""
    repeat, repeats = request.repeat_count or 1, Counter[str]()
    for place, test in enumerate(request.tests):
        repeats[test.test_id] += repeat
        if repeats[test.test_id] > limits.REPEATS:
            refuse(f"/tests/{place}/test_id", f"A test can be played at most {limits.REPEATS} times in one run.")
    chosen = {test.test_id: test.model_dump(exclude_none=True) for test in request.tests}
    planned = await _plan(caller, agent_id, chosen, repeats, request.agent_config_override, may_count=True)
    async with caller.services.transaction() as sql:
        started = await _enqueue(caller, sql, agent_id, planned)
        await invocations.add(sql, started[0], agent_id, request.name, repeat, list(chosen))
        for run, each in zip(started, planned, strict=True):
            await invocations.add_part(sql, started[0].id, run.id, each.part)
    _announce(caller, started)
    return started[0].public_id


@needs("runs:write")
async def resubmit(caller: Caller, invocation_id: str, request: Resubmission) -> None:
    """The agent and the tests play as they are now, in new runs that cannot open the gate. No earlier run changes."""
    caller.require("data:read")
    db = caller.services.db
    invocation = await find_invocation(caller, db, invocation_id)
    if request.agent_id != invocation.agent_ref:
        refuse("/agent_id", f"This invocation is of the agent `{invocation.agent_ref}`.")
    attempts = (await standing_of(db, invocation, await invocations.runs_of(db, invocation.id))).attempts
    known, wanted = {each.id for each in attempts.values()}, set(request.test_run_ids)
    for place, test_run_id in enumerate(request.test_run_ids):
        if test_run_id not in known:
            refuse(f"/test_run_ids/{place}", "This invocation has no such test run.")
    chosen, keys = dict[str, JsonObject](), dict[str, list[int]]()
    for key, each in attempts.items():
        if each.id in wanted:
            chosen[each.test["test_id"]] = each.test
            keys.setdefault(each.test["test_id"], []).append(key)
    repeats = {test_id: len(own) for test_id, own in keys.items()}
    if max(repeats.values()) > limits.REPEATS:
        refuse("/test_run_ids", f"At most {limits.REPEATS} runs of one test can be resubmitted at once.")
    planned = await _plan(caller, request.agent_id, chosen, repeats, request.agent_config_override, may_count=False)
    async with caller.services.transaction() as sql:
        started = await _enqueue(caller, sql, request.agent_id, planned)
        await find_invocation(caller, sql, invocation_id)  # With the agent locked, it cannot expire any more.
        for run, plan in zip(started, planned, strict=True):
            replaces = [key for test_id in plan.test_ids for key in keys[test_id]]
            await invocations.add_part(sql, invocation.id, run.id, plan.part._replace(replaces=replaces))
        await caller.audit(sql, "run.resubmitted", request.agent_id, run_id=invocation_id, trials=len(wanted))
    _announce(caller, started)
