"""What is logged of a production turn: names and numbers, never what anyone said or who they are."""

from functools import cache

import structlog
from structlog.typing import FilteringBoundLogger

from greenroom.core.errors import GreenroomError
from greenroom.core.transcript import Turn
from greenroom.core.usage import Usage
from greenroom.store.agents import StoredAgent


@cache
def _logger(level: str) -> FilteringBoundLogger:
    logger: FilteringBoundLogger = structlog.wrap_logger(
        None, wrapper_class=structlog.make_filtering_bound_logger(level)
    )
    return logger


def log_turn(
    company: int, agent: StoredAgent, conversation_id: str, turn: Turn, usage: Usage, failure: GreenroomError | None
) -> None:
    """The agent's `log_level` decides, whatever the process's is."""
    log = _logger(agent.log_level).bind(
        company=company,
        agent=agent.name,
        release=agent.live_release_number,
        conversation=conversation_id,
        turn=turn.number,
    )
    for call in turn.tool_calls:
        # The name of a tool that does not exist is the model's own text.
        tool, actions = call.name if call.accepted else None, [step.action for step in call.steps]
        if call.error:
            log.warning("tool failed", tool=tool, steps=actions)
        else:
            log.debug("tool called", tool=tool, steps=actions)
    if failure:
        log.error("turn failed", cause=failure.facts.get("cause", failure.code))
    else:
        (log.warning if turn.errors else log.info)(
            "turn played", replies=len(turn.replies), errors=len(turn.errors), lost=turn.lost, tokens=usage.tokens
        )
