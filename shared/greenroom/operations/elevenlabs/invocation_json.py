"""This module renders an invocation, with its trials and their buckets, as the JSON that ElevenLabs' clients read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from greenroom.core.jsons import JsonObject, as_text
from greenroom.core.transcript import CheckResult, ToolCall, Turn
from greenroom.operations.elevenlabs.gate_result import GATE_ID, GateResult
from greenroom.operations.elevenlabs.invocation_state import Attempt, InvocationState, InvocationTest
from greenroom.operations.results.test_results import group_into_buckets
from greenroom.sandbox.trial_record import read_trial_record
from greenroom.store.base import trial_ids
from greenroom.store.elevenlabs.invocations import Invocation
from greenroom.store.runs.runs import StoredRun
from greenroom.verdicts.status import Status

_CONDITION_RESULTS = {"passed": "success", "failed": "failure"}
_GATE_NAME = "Greenroom's gate"


def translate_status(status: Status, run: StoredRun) -> str:
    """Return ElevenLabs' status for a trial.

    Its clients know no way to end without a verdict other than being cancelled, so any other such trial has failed.
    """
    if run.status == "cancelled" and status in ("cancelled", "skipped"):
        return "cancelled"
    return "pending" if status in ("queued", "running") else "passed" if status == "passed" else "failed"


def _transcript_entry(role: str, message: str | None, **more: object) -> JsonObject:
    return {"role": role, "message": message, "time_in_call_secs": 0, "tool_calls": [], "tool_results": []} | more


def _call_entries(call: ToolCall) -> Iterator[JsonObject]:
    identity = {"request_id": call.id, "tool_name": call.name, "tool_has_been_called": call.accepted}
    yield _transcript_entry("agent", None, tool_calls=[identity | {"params_as_json": as_text(call.args)}])
    result = call.error if call.result is None else call.result
    if result is not None:
        tool_result = identity | {"result_value": as_text(result), "is_error": call.error is not None}
        yield _transcript_entry("agent", None, tool_results=[tool_result])


def _render_transcript(turns: Sequence[Turn], *, with_user: bool) -> Iterator[JsonObject]:
    for turn in turns:
        if with_user and turn.user is not None:
            yield _transcript_entry("user", turn.user)
        replies, replies_given = [_transcript_entry("agent", reply.text) for reply in turn.replies], 0
        for call in turn.tool_calls:
            yield from replies[replies_given : call.after_replies]
            replies_given = max(replies_given, call.after_replies)
            yield from _call_entries(call)
        yield from replies[replies_given:]


def _describe_check(check: CheckResult) -> str:
    why = check.reason or check.actual
    return f"{'Met' if check.passed else 'Not met'}: {check.expected}" + (f" ({why})" if why else "")


def _condition_result(attempt: Attempt, turns: Sequence[Turn]) -> JsonObject:
    trial = attempt.trial
    summary = trial.reason or trial.title or f"{trial.status.capitalize()}."
    if trial.status not in _CONDITION_RESULTS:
        summary = f"No verdict ({trial.status}{f': {trial.cause}' if trial.cause else ''}). {summary}"
    messages = [_describe_check(check) for turn in turns for check in turn.checks]
    if trial.status != "passed" or not messages:
        messages.insert(0, summary)
    return {
        "result": _CONDITION_RESULTS.get(trial.status, "unknown"),
        "rationale": {"summary": summary, "messages": messages},
    }


def _render_test_run(invocation: Invocation, attempt: Attempt, record: bytes | None) -> JsonObject:
    run, test, status = attempt.run, attempt.test, translate_status(attempt.trial.status, attempt.run)
    turns = read_trial_record(record).turns
    responses = list(_render_transcript(turns, with_user=test["test_type"] == "simulation")) if record else None
    return {key: value for key, value in test.items() if key != "test_type"} | {
        "test_run_id": attempt.id,
        "test_invocation_id": invocation.public_id,
        "agent_id": invocation.agent_ref,
        "version_id": attempt.version,
        "status": status,
        "test_info": attempt.definition,
        "agent_responses": responses,
        "condition_result": None if status == "pending" else _condition_result(attempt, turns),
        "last_updated_at_unix": int((run.finished_at or run.started_at or run.created_at).timestamp()),
        "metadata": {
            "workspace_id": "greenroom",
            "test_name": test["test_name"],
            "ran_by_user_email": run.started_by,
            "test_type": test["test_type"],
        },
        "greenroom_trial_id": trial_ids.public_id(run.public_id, attempt.trial.id),
    }


def _render_gate(state: InvocationState, gate: GateResult) -> JsonObject:
    """Render the gate as a test run. It has no trial, so it takes its other fields from the first one."""
    first = next(iter(state.attempts.values()))
    test: InvocationTest = {"test_id": GATE_ID, "test_name": _GATE_NAME, "test_type": "llm"}
    result = {"result": "failure", "rationale": {"summary": gate.reason, "messages": [gate.reason]}}
    attempt = replace(first, id=GATE_ID, run=state.runs[0], test=test, definition=None)
    return _render_test_run(state.invocation, attempt, None) | {
        "status": gate.status,
        "condition_result": result if gate.status == "failed" else None,
        "greenroom_trial_id": None,
    }


def _gate_group(gate: GateResult) -> JsonObject:
    bucket = {"test_run_ids": [GATE_ID], "title": "The gate is shut", "reason": gate.reason, "status": gate.status}
    return {"test_id": GATE_ID, "test_name": _GATE_NAME, "buckets": [bucket]}


def _result_groups(state: InvocationState) -> Iterator[JsonObject]:
    """Yield each test's buckets. The latest attempt takes the first one's id, which is the id that clients know."""
    runs, attempts = {run.id: run for run in state.runs}, state.attempts
    run_of = {each.id: each.run for each in attempts.values()}
    for (first, _), keys in groupby(attempts, trial_ids.span_around):
        buckets = [
            {
                "test_run_ids": bucket.trial_ids,
                "title": bucket.title,
                "reason": bucket.summary,
                "status": translate_status(bucket.status, run_of[bucket.trial_ids[0]]),
            }
            for bucket in group_into_buckets(
                runs[trial_ids.run_of(first)], [attempts[k].trial._replace(id=k) for k in keys]
            )
        ]
        test = attempts[first].test
        yield {"test_id": test["test_id"], "test_name": test["test_name"], "buckets": buckets}


def _common_fields(invocation: Invocation, runs: Sequence[StoredRun], version: str | None) -> JsonObject:
    return {
        "id": invocation.public_id,
        "name": invocation.name,
        "agent_id": invocation.agent_ref,
        "version_id": version,
        "repeat_count": invocation.repeat_count,
        "cancelled": runs[-1].status == "cancelled",
    }


def render_invocation(state: InvocationState, records: Mapping[int, bytes], gate: GateResult | None) -> JsonObject:
    invocation, attempts = state.invocation, list(state.attempts.values())
    is_grouped = state.has_ended and all(run.grouping != "pending" for run in state.runs)
    test_runs = [_render_test_run(invocation, each, records.get(each.trial.id)) for each in attempts]
    groups = list(_result_groups(state)) if state.has_ended and invocation.repeat_count > 1 else []
    if gate:
        test_runs.append(_render_gate(state, gate))
        groups += [_gate_group(gate)] if groups else []
    return _common_fields(invocation, state.runs, attempts[0].version) | {
        "created_at": int(state.runs[0].created_at.timestamp()),
        "bucketing_status": None if invocation.repeat_count == 1 else "completed" if is_grouped else "pending",
        "result_groups": groups,
        "greenroom_runs": [{"id": run.public_id, "status": run.status, "reason": run.reason} for run in state.runs],
        "test_runs": test_runs,
    }


def render_list_item(
    invocation: Invocation, runs: Sequence[StoredRun], versions: Sequence[str | None], counts: Counter[str]
) -> JsonObject:
    return _common_fields(invocation, runs, versions[0]) | {
        "title": invocation.name or invocation.public_id,
        "created_at_unix_secs": int(runs[0].created_at.timestamp()),
        "test_run_count": counts.total(),
        **{f"{status}_count": counts[status] for status in ("passed", "failed", "pending", "cancelled")},
        "runs_diverged_from_version": len(set(versions)) > 1,
    }
