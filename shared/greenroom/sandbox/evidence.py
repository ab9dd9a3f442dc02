"""What a remote's reports let a test decide. A check on calls that Greenroom could not see is never a pass."""

import re
from collections.abc import Sequence
from itertools import takewhile

from greenroom.core.errors import CouldNotRun, did_you_mean
from greenroom.core.transcript import RemoteTurn, ReportedCall, Turn
from greenroom.document.agent.agent import Agent
from greenroom.document.checks.expect import Effect, Effects, Expect, ToolsForbidden, ToolsRequired
from greenroom.document.tests.kinds import BaseTest

_UNREPORTED = "the remote did not report its tool calls in `greenroom.tool_calls`."


def _is_near_miss(one: str, other: str) -> bool:
    """Apart from case and separators, at most one letter is added, dropped, changed or swapped with the next."""
    one, other = (re.sub(r"[\W_]", "", name.casefold()) for name in (one, other))
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))
    a, b = one[same:], other[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a[1::-1] + a[2:] == b


class Evidence:
    """Over some turns of one trial. Each question that it cannot answer leaves its reason in `gaps`."""

    def __init__(self, agent: Agent, turns: Sequence[Turn], test: BaseTest) -> None:
        self._test = test
        self._mocked = {mock.tool for mock in test.mocks if mock.tool}
        self._declared = agent.toolbox
        self._turns = [turn for turn in turns if isinstance(turn, RemoteTurn)]
        self._reported = {call.name for turn in turns for call in turn.tool_calls if isinstance(call, ReportedCall)}
        self._known = all(turn.calls_known for turn in self._turns)
        self.gaps: list[str] = []

    @property
    def fault(self) -> CouldNotRun | None:
        return CouldNotRun("provider", self.gaps[0]) if self.gaps else None

    def _lacks(self, what: str, why: str) -> bool:
        self.gaps.append(f"{what} cannot be checked: {why}")
        return False

    def _is_watched(self, tool: str, what: str) -> bool:
        if tool in self._declared or tool in self._reported:
            return True
        for turn in self._turns:
            if turn.watched_tools is not None and tool not in turn.watched_tools:
                hint = did_you_mean(tool, turn.watched_tools) if turn.watched_tools else ""
                return self._lacks(what, f"`{tool}` is not among the tools whose calls the remote reports.{hint}")
        if tool not in self._mocked and any(turn.watched_tools is None for turn in self._turns):
            for known in sorted({*self._declared, *self._reported, *self._mocked}):
                if _is_near_miss(tool, known):
                    way_out = "If it is another tool, give it a mock, or have the remote send `greenroom.tools`."
                    return self._lacks(what, f"`{tool}` looks like a misspelling of `{known}`. {way_out}")
        return True

    def sees_every_call(self, check: str) -> bool:
        return self._known or self._lacks(f"`{check}`", _UNREPORTED)

    def sees(self, tool: str, check: str) -> bool:
        what = f"`{check}` on `{tool}`"
        if not self._known and tool not in self._declared:
            return self._lacks(what, _UNREPORTED)
        return self._is_watched(tool, what)

    def _sees_steps(self, effect: Effect) -> bool:
        if effect.tool is None and not self._known:
            return self._lacks("`effects`", _UNREPORTED)
        if ran := sorted(name for name in self._reported if effect.tool in (None, name)):
            why = f"the remote ran `{ran[0]}` itself, so its steps are unseen. Check the call, or name another `tool`."
            return self._lacks("`effects`", why)
        return effect.tool is None or self.sees(effect.tool, "effects")

    def decidable(self, expect: Expect) -> Expect:
        """The checks that can be decided. One of them that fails is a verdict, whatever else is unknown."""
        kept: dict[str, object] = {}
        if required := expect.tools_required:
            entries = [each for each in required.root if self.sees(each.name, "tools_required")]
            kept["tools_required"] = ToolsRequired.model_construct(entries)
        if forbidden := expect.tools_forbidden:
            names = [name for name in forbidden.root if name in self._reported or self.sees(name, "tools_forbidden")]
            kept["tools_forbidden"] = ToolsForbidden.model_construct(names)
        if expect.tools_order and not all(self.sees(name, "tools_order") for name in expect.tools_order.root):
            kept["tools_order"] = None
        if expect.effects:
            kept["effects"] = Effects.model_construct(list(filter(self._sees_steps, expect.effects.root)))
        return expect.model_copy(update=kept)

    def look_at_mocks(self) -> None:
        """A mock that the remote cannot apply leaves the real tool to run."""
        for tool in (*sorted(self._mocked), *self._test.tool_mocking.tools):
            self._is_watched(tool, f"The mock of `{tool}`")
