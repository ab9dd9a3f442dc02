"""Fails the checks that forbid what a tool's steps do, where a mock of the whole tool kept those steps from playing."""

from collections.abc import Iterator

from greenroom.core.jsons import as_text
from greenroom.core.transcript import CheckResult, Turn
from greenroom.document.agent import actions
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.tools import Step
from greenroom.document.base.templates import paths_in
from greenroom.document.checks.base import NeedsActionsPlayed
from greenroom.document.checks.effects import describe_whole_mock
from greenroom.document.checks.expect import Expect


def _is_for_someone_else(step: Step, contact_id: str) -> bool:
    to = step.input.get("to") if step.action == actions.SEND else None
    return to not in (None, contact_id) and not paths_in(as_text(to))


def failures_from_unplayed_steps(
    expect: Expect, turn: Turn, agent: Agent, contact_id: str, *, soft: bool
) -> Iterator[CheckResult]:
    # A mock's `error` plays a tool that failed, and so did nothing.
    mocked = dict.fromkeys(call.name for call in turn.tool_calls if call.actions_not_played and call.error is None)
    if not mocked:
        return
    for check, need in expect.evidence_needed():
        if not isinstance(need, NeedsActionsPlayed):
            continue
        for name in mocked:
            steps = agent.toolbox[name].steps
            if any(step.action in need.actions and not _is_for_someone_else(step, contact_id) for step in steps):
                yield CheckResult(check, False, f"to see what {name} does", describe_whole_mock(name), soft)
