"""Playing one trial, from a fresh conversation to a verdict and the record that is kept of it."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

from greenroom.core import limits
from greenroom.core.errors import Cause, CouldNotRun
from greenroom.core.jsons import JsonObject
from greenroom.core.patterns import patiently
from greenroom.core.redaction import Redactor
from greenroom.core.transcript import CheckResult, Trace, Turn
from greenroom.core.usage import NOTHING_SPENT, Usage
from greenroom.document.agent import Agent
from greenroom.document.implicit_checks import implicit_checks
from greenroom.document.templates import TemplateError
from greenroom.document.tests import ScriptTurn, Test
from greenroom.runtime.model import Model
from greenroom.runtime.turn import greet, take_turn
from greenroom.runtime.world import Outside
from greenroom.sandbox.history import new_conversation, recall, scene_for
from greenroom.sandbox.world import Sandbox, TrialFailed
from greenroom.verdicts.status import Verdict


@dataclass(frozen=True, slots=True)
class Stage:
    """All that a trial is handed. It is shared by the trials of a run, and none of them changes it."""

    agent: Agent
    model: Model
    redactor: Redactor
    outside: Outside | None = None


@dataclass(frozen=True)
class TrialRecord:
    turns: list[Turn]
    trace: Trace
    unused_mocks: list[int]
    """Places in the test's `mocks`."""
    offered_mock: JsonObject | None


@dataclass(frozen=True, slots=True)
class TrialResult:
    status: Verdict
    cause: Cause | None = None
    title: str | None = None
    """The same for all trials that ended for the same reason."""
    reason: str | None = None
    usage: Usage = NOTHING_SPENT
    seconds: float = 0.0
    record: bytes | None = None
    """A TrialRecord as JSON, redacted and shortened."""
    lasting: bool = False
    """No other trial of the run would fare better."""


def _failure(failed: list[CheckResult]) -> TrialFailed:
    reason = " ".join(f"`{check.check}` failed: expected {check.expected}, but {check.actual}." for check in failed[:5])
    more = f" Failed checks not listed here: {len(failed) - 5}." if len(failed) > 5 else ""
    return TrialFailed(f"{failed[0].check}: expected {failed[0].expected}", reason + more)


class Trial:
    def __init__(self, stage: Stage, test: Test) -> None:
        self._stage = stage
        self._test = test
        self._turns: list[Turn] = []
        self._sandbox = Sandbox(test, self._turns, stage.outside)
        self._scene = scene_for(stage.agent, test, self._sandbox, stage.model)
        self._start = perf_counter()

    @property
    def usage(self) -> Usage:
        """What has been spent so far, for a trial that is interrupted."""
        return self._scene.usage

    async def play(self) -> TrialResult:
        try:
            async with asyncio.timeout(limits.TRIAL_SECONDS):
                recall(self._scene, self._test.history)
                for scripted in self._test.turns:
                    await self._play_turn(scripted)
        except TrialFailed as failure:
            where = f"Turn {len(self._turns)}"
            return self._result(
                "failed", f"{where}: {failure.title}", f"{where}: {failure.reason}", failure.offered_mock
            )
        except TemplateError as error:
            return self._result("failed", "The prompt could not be built", f"The prompt could not be built: {error}")
        except CouldNotRun as error:
            return self._unjudged(error)
        except TimeoutError:
            return self._unjudged(CouldNotRun("timeout", f"The trial took over {limits.TRIAL_SECONDS // 60} minutes."))
        return self._result("passed")

    async def _play_turn(self, scripted: ScriptTurn) -> None:
        scene = self._scene
        if scene.conversation.ended:
            scene.conversation = new_conversation(scene.conversation.contact)
            greet(scene)
        turn = Turn(len(self._turns) + 1, scripted.user)
        self._turns.append(turn)
        if scripted.tap is not None:
            turn.user = self._tapped(scripted.tap)
        await take_turn(scene, turn)
        expect = scripted.expect
        turn.checks = implicit_checks(turn, scene.agent.toolbox, may_be_silent=bool(expect and expect.allows_silence))
        if expect:
            turn.checks += await patiently(expect.grade, turn)
        if scripted.expect_soft:
            try:
                turn.checks += await patiently(scripted.expect_soft.grade, turn, soft=True)
            except CouldNotRun as error:
                turn.checks.append(CheckResult("expect_soft", False, "checks that finish", error.detail, soft=True))
        if failed := [check for check in turn.checks if not check.passed and not check.soft]:
            raise _failure(failed)

    def _tapped(self, tap: str) -> str:
        conversation = self._scene.conversation
        if option := conversation.option(tap):
            return option.label
        labels = ", ".join(f"`{option.label}`" for option in conversation.menu)
        there = f"the last menu has {labels}" if labels else "no menu was sent"
        raise TrialFailed(f"tap: no option `{tap}`", f"`tap` failed: expected an option `{tap}`, but {there}.")

    def _unjudged(self, error: CouldNotRun) -> TrialResult:
        return self._result("could_not_run", f"Could not run: {error.cause}", error.detail, error=error)

    def _result(
        self,
        status: Verdict,
        title: str | None = None,
        reason: str | None = None,
        offered_mock: JsonObject | None = None,
        error: CouldNotRun | None = None,
    ) -> TrialResult:
        scene, test = self._scene, self._test
        recalled = [[call.args, call.result] for message in test.history for call in message.tool_calls]
        given = [*scene.variables.layers, test.contact.attributes, *recalled]
        redactor = self._stage.redactor.concealing(self._turns, scene.trace.messages, given)
        record = TrialRecord(self._turns, scene.trace, self._sandbox.mocks.unused, offered_mock)
        return TrialResult(
            status,
            error.cause if error else None,
            title and redactor.line(title, 300),
            reason and redactor.line(reason),
            self.usage,
            perf_counter() - self._start,
            redactor.stored(record),
            bool(error and error.lasting),
        )
