"""The production World."""

from datetime import UTC, datetime

from greenroom.core.jsons import Json
from greenroom.core.transcript import ToolCall
from greenroom.document.tools import Tool
from greenroom.runtime.acts import act, is_local
from greenroom.runtime.steps import BuiltStep
from greenroom.runtime.world import Answer, Outside


class Live:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def answer_tool(self, tool: Tool, call: ToolCall) -> Answer | None:
        return None if tool.steps else Answer(deferred=True)

    async def perform(self, step: BuiltStep) -> Json:
        return act(step) if is_local(step) else await self._outside.send(step)
