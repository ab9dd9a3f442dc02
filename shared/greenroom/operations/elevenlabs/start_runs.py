"""These operations start the runs of a test invocation, or of a resubmission.

A test that the draft holds is played on the draft itself, so that its failure reaches the gate whatever is run beside
it. Other tests, and any on a changed agent, are played in a separate run on a temporary document.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, cast

from pydantic import AfterValidator, Field

from greenroom.core import limits
from greenroom.core.concurrency import offload
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.parsing import Parsed
from greenroom.document.base.strict import Label, Strict
from greenroom.document.snapshots.fingerprints import shared_tests
from greenroom.document.snapshots.snapshot import Snapshot, agent_digest
from greenroom.operations.agents.agents import draft_of, find_agent
from greenroom.operations.agents.content import Content, draft_or_posted_content, posted_content
from greenroom.operations.base.access import Caller, needs
from greenroom.operations.base.logs import log_run_queued
from greenroom.operations.elevenlabs.documents import build_run_document, load_library_tests, repository
from greenroom.operations.elevenlabs.draft_merge import same_json
from greenroom.operations.elevenlabs.gate_result import GATE_ID
from greenroom.operations.elevenlabs.invocation_state import InvocationTest, RequestedTest, find_invocation, load_state
from greenroom.operations.elevenlabs.invocations import get_invocation
from greenroom.operations.elevenlabs.translation.parsing import faults_in_translation, refuse
from greenroom.operations.results.run_results import find_run
from greenroom.operations.runs.planning import RunRequest
from greenroom.operations.runs.runs import ReadyRun, add_live_comparison, enqueue, prepare_run
from greenroom.store.agents.agents import StoredAgent
from greenroom.store.base.database import Sql
from greenroom.store.elevenlabs import invocations
from greenroom.store.elevenlabs.invocations import Part
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.status import passes_needed

_TEST_TYPES = {"tool_call": "tool_call", "simulation": "simulation"}
"""A test run's `test_type`, by the type of its test. Any other is `llm`."""
MAX_TESTS = 5000


def _unsupported(what: str) -> AfterValidator:
    def refuse_value(value: str | None) -> None:
        if value:
            raise ValueError(f"Greenroom has no {what}. Leave this out")

    return AfterValidator(refuse_value)


NoBranch = Annotated[str | None, _unsupported("branches")]


class ChosenTest(Strict):
    test_id: Label
    workflow_node_id: Annotated[str | None, _unsupported("workflow nodes")] = None
    root_folder_id: str | None = Field(None, max_length=200)
    root_folder_name: str | None = Field(None, max_length=200)

    def as_requested(self) -> RequestedTest:
        return cast(RequestedTest, self.model_dump(exclude_none=True))


class RunTests(Strict):
    name: Label | None = None
    tests: list[ChosenTest] = Field(min_length=1, max_length=MAX_TESTS)
    repeat_count: int | None = Field(None, ge=1, le=limits.REPEATS)
    agent_config_override: JsonObject | None = None
    branch_id: NoBranch = None


class Resubmission(Strict):
    test_run_ids: list[str] = Field(min_length=1, max_length=MAX_TESTS * limits.REPEATS)
    agent_id: str
    agent_config_override: JsonObject | None = None
    branch_id: NoBranch = None


@dataclass(frozen=True, slots=True)
class _PlannedRun:
    ready: ReadyRun
    test_ids: list[str]
    """The ids of the tests, in the order in which the run has them."""
    part: Part


async def _has_drafts_agent(caller: Caller, agent: StoredAgent, temporary: Content) -> bool:
    """Return whether the temporary document has the same agent as the draft, whatever its tests."""
    draft, posted = await caller.services.snapshots.open(caller.services.db, draft_of(agent)), temporary.source
    assert isinstance(posted, Snapshot)
    return agent_digest(posted.agent_part, posted.headers) == agent_digest(draft.part, draft.headers)


async def _prepare(
    caller: Caller, agent: StoredAgent, content: Content, repeats: Mapping[str, int], *, may_count: bool
) -> ReadyRun:
    """Prepare a run that plays each test as often as `repeats` says, by test name."""
    is_all = len(repeats) == len(content.suite.tests) and not content.suite.datasets
    request = RunRequest(
        only=None if is_all else list(repeats), repeat=min(repeats.values()), counts_for_gate=may_count
    )
    ready = await prepare_run(caller, agent, content, request)
    tests = [
        replace(each, planned=repeats[each.name], needed=passes_needed(repeats[each.name], test.min_pass_rate))
        for each, (_, test) in zip(ready.plan.tests, ready.plan.chosen_tests, strict=True)
    ]
    return replace(ready, plan=replace(ready.plan, tests=tests), waits_turn=True)


async def _load_definitions(caller: Caller, test_ids: Sequence[str]) -> dict[str, JsonObject]:
    """Return each test as it was sent, by id, leaving out those that were made or edited natively."""
    current, stored = await load_library_tests(caller, test_ids), await repository(caller).find("test", test_ids)
    return {
        test_id: {key: value for key, value in each.sent.items() if key != "name"}
        for test_id, each in stored.items()
        if test_id in current and same_json(each.made, current[test_id])
    }


async def _plan_runs(
    caller: Caller,
    agent_id: str,
    chosen: Mapping[str, RequestedTest],
    repeats: Mapping[str, int],
    override: JsonObject | None,
    *,
    may_count: bool,
) -> list[_PlannedRun]:
    """Plan a run on the draft, a run on a temporary document, or both. `chosen` and `repeats` are by test id."""
    built = await build_run_document(caller, agent_id, list(chosen), override)
    definitions = await _load_definitions(caller, list(chosen))
    agent = await find_agent(caller, caller.services.db, agent_id)
    draft = await draft_or_posted_content(caller, agent.name, agent, None)
    ids = {name: test_id for test_id, name in built.test_names.items()}
    planned, in_draft = [], set[str]()
    with faults_in_translation("the agent with these tests"):
        temporary = await posted_content(caller, agent, Parsed.of(built.document))
        if is_drafts_agent := await _has_drafts_agent(caller, agent, temporary):
            parts = draft.suite_part, temporary.suite_part
            in_draft = await offload(sum(map(len, parts)), lambda: shared_tests(*parts))
        counts_for_gate = may_count and override is None and in_draft == ids.keys()
        for content, names in ((draft, in_draft), (temporary, ids.keys() - in_draft)):
            if not names:
                continue
            ready = await _prepare(
                caller, agent, content, {n: repeats[ids[n]] for n in sorted(names)}, may_count=counts_for_gate
            )
            # A resubmission replaces trials one for one.
            ready = await add_live_comparison(caller, agent, replace(ready, exact_repeats=not may_count))
            test_ids = [ids[test.name] for test in ready.plan.tests]
            tests: list[InvocationTest] = [
                {**chosen[ids[test.name]], "test_name": test.name, "test_type": _TEST_TYPES.get(test.type, "llm")}
                for _, test in ready.plan.chosen_tests
            ]
            part = Part(
                version=draft.content_hash if is_drafts_agent else None,
                tests=dumps(tests),
                definitions=dumps([definitions.get(each) for each in test_ids]),
                replaces=None,
            )
            planned.append(_PlannedRun(ready, test_ids, part))
    return planned


async def _enqueue(caller: Caller, sql: Sql, agent_id: str, planned: Sequence[_PlannedRun]) -> list[StoredRun]:
    agent = await find_agent(caller, sql, agent_id, lock=True)
    return [await find_run(caller, sql, await enqueue(caller, sql, agent, each.ready)) for each in planned]


def _wake_workers(caller: Caller, started: Sequence[StoredRun]) -> None:
    caller.services.signals.wake_workers()
    for run in started:
        log_run_queued(run.public_id)


@needs("runs:write")
async def run_tests(caller: Caller, agent_id: str, request: RunTests) -> bytes:
    """Start an invocation, and return it encoded as JSON. A test that is listed twice is played twice as often."""
    caller.require("data:read")
    repeat, repeats = request.repeat_count or 1, Counter[str]()
    for place, test in enumerate(request.tests):
        repeats[test.test_id] += repeat
        if repeats[test.test_id] > limits.REPEATS:
            refuse(f"/tests/{place}/test_id", f"A test can be played at most {limits.REPEATS} times in one run.")
    chosen = {test.test_id: test.as_requested() for test in request.tests}
    planned = await _plan_runs(caller, agent_id, chosen, repeats, request.agent_config_override, may_count=True)
    async with caller.services.transaction() as sql:
        started = await _enqueue(caller, sql, agent_id, planned)
        await invocations.add(sql, started[0], agent_id, request.name, repeat, list(chosen))
        for run, each in zip(started, planned, strict=True):
            await invocations.add_part(sql, started[0].id, run.id, each.part)
    _wake_workers(caller, started)
    return await get_invocation(caller, started[0].public_id)


@needs("runs:write")
async def resubmit(caller: Caller, invocation_id: str, request: Resubmission) -> None:
    """Play some test runs again, with the agent and the tests as they are now.

    The new runs cannot open the gate, and no earlier run changes.
    """
    caller.require("data:read")
    db = caller.services.db
    invocation = await find_invocation(caller, db, invocation_id)
    if request.agent_id != invocation.agent_ref:
        refuse("/agent_id", f"This invocation is of the agent `{invocation.agent_ref}`.")
    attempts = (await load_state(db, invocation, await invocations.runs_of(db, invocation.id))).attempts
    known, wanted = {each.id for each in attempts.values()}, set(request.test_run_ids)
    for place, test_run_id in enumerate(request.test_run_ids):
        if test_run_id == GATE_ID:
            refuse(f"/test_run_ids/{place}", "The gate cannot be resubmitted. Run all the agent's tests again.")
        if test_run_id not in known:
            refuse(f"/test_run_ids/{place}", "This invocation has no such test run.")
    chosen, keys = dict[str, RequestedTest](), dict[str, list[int]]()
    for key, each in attempts.items():
        if each.id in wanted:
            chosen[each.test["test_id"]] = each.test
            keys.setdefault(each.test["test_id"], []).append(key)
    repeats = {test_id: len(own) for test_id, own in keys.items()}
    if max(repeats.values()) > limits.REPEATS:
        refuse("/test_run_ids", f"At most {limits.REPEATS} runs of one test can be resubmitted at once.")
    planned = await _plan_runs(
        caller, request.agent_id, chosen, repeats, request.agent_config_override, may_count=False
    )
    async with caller.services.transaction() as sql:
        started = await _enqueue(caller, sql, request.agent_id, planned)
        await find_invocation(caller, sql, invocation_id)  # With the agent locked, it cannot expire any more.
        for run, plan in zip(started, planned, strict=True):
            replaces = [key for test_id in plan.test_ids for key in keys[test_id]]
            await invocations.add_part(sql, invocation.id, run.id, plan.part._replace(replaces=replaces))
        await caller.audit(sql, "run.resubmitted", request.agent_id, run_id=invocation_id, trials=len(wanted))
    _wake_workers(caller, started)
