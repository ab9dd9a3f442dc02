"""A mock of a whole tool plays none of its steps. A check that forbids what they do has then seen nothing."""

from collections.abc import Iterator

from greenroom.core.jsons import as_text
from greenroom.core.transcript import CheckResult, Turn
from greenroom.document.agent import actions
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.tools import Step
from greenroom.document.base.templates import paths_in
from greenroom.document.checks.expect import Expect, mocked_whole


def _forbidding(expect: Expect) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each check that holds for want of something, with the actions that could break it."""
    if expect.replies and expect.replies.max is not None:
        yield "replies", (actions.SEND, actions.MENU)
    if expect.reply_not_match and expect.reply_not_match.root:
        yield "reply_not_match", (actions.SEND, actions.MENU)
    for check, flag, breaking in (
        ("menu", expect.menu, (actions.MENU,)),
        ("paused", expect.paused, (actions.PAUSE, actions.TRANSFER)),
        ("lost", expect.lost, (actions.IGNORE,)),
    ):
        if flag and not flag.root:
            yield check, breaking


def _is_for_someone_else(step: Step, contact_id: str) -> bool:
    to = step.input.get("to") if step.action == actions.SEND else None
    return to not in (None, contact_id) and not paths_in(as_text(to))


def blinded_checks(expect: Expect, turn: Turn, agent: Agent, contact_id: str, *, soft: bool) -> Iterator[CheckResult]:
    # A mock's `error` plays a tool that failed, and so did nothing.
    mocked = dict.fromkeys(call.name for call in turn.tool_calls if call.actions_not_played and call.error is None)
    for check, breaking in _forbidding(expect):
        for name in mocked:
            steps = agent.toolbox[name].steps
            if any(step.action in breaking and not _is_for_someone_else(step, contact_id) for step in steps):
                yield CheckResult(check, False, f"to see what {name} does", mocked_whole(name), soft)
