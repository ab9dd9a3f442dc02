"""Playing one trial, from a fresh conversation to a verdict and the record that is kept of it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from greenroom.core import limits
from greenroom.core.cadence import fall_in
from greenroom.core.errors import Cause, CouldNotRun, OutOfBudget
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.patterns import patiently
from greenroom.core.printable import sentence
from greenroom.core.redaction import without_sensitive
from greenroom.core.threads import aside
from greenroom.core.transcript import CheckResult, Exchange, Reply, Trace, Turn
from greenroom.core.usage import NOTHING_SPENT, Usage, total
from greenroom.document.calls import RequiredCall, at_most_one, each_made, never_made
from greenroom.document.checks import Expect
from greenroom.document.datasets import CaseTest
from greenroom.document.evaluations import Evaluation
from greenroom.document.implicit_checks import implicit_checks
from greenroom.document.questions import OpenCheck, Outcome, criterion_met, outcome
from greenroom.document.templates import TemplateError, render_text
from greenroom.document.tests import JudgedTest, NextReply, Script, ScriptTurn, Simulation, Test, ToolCallTest
from greenroom.runtime.guarding import guard_replies
from greenroom.runtime.masks import Masks
from greenroom.runtime.scene import Scope
from greenroom.runtime.turn import greet, new_turn, take_turn
from greenroom.sandbox.evaluator import Evaluator, LogEntry
from greenroom.sandbox.evidence import Evidence
from greenroom.sandbox.hearing import Hearing
from greenroom.sandbox.history import new_conversation, recall, scene_for
from greenroom.sandbox.judge import NO_EXAMPLES, Examples, Judge
from greenroom.sandbox.simulator import Simulator
from greenroom.sandbox.stage import Stage
from greenroom.sandbox.transcripts import about_unseen_calls, as_one_turn, happened_in, recalled, seen_by_contact
from greenroom.sandbox.world import Sandbox, TrialFailed
from greenroom.verdicts.probes import STOPPED, is_dead_end
from greenroom.verdicts.status import Verdict


@dataclass(frozen=True)
class TrialRecord:
    turns: list[Turn]
    trace: Trace
    unused_mocks: list[int]
    """Places in the test's `mocks`."""
    offered_mock: JsonObject | None
    output: JsonObject | None
    """The last turn's."""
    evaluations: list[LogEntry]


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
    evaluations: dict[str, bool] | None = None
    """The outcome of each evaluation that was decided."""


def _failure(failed: list[CheckResult]) -> TrialFailed:
    reason = " ".join(sentence(f"`{c.check}` failed: expected {c.expected}, but {c.actual}") for c in failed[:5])
    more = f" Failed checks not listed here: {len(failed) - 5}." if len(failed) > 5 else ""
    first = failed[0]
    title = f"judge: {first.expected}" if first.reason else f"{first.check}: expected {first.expected}"
    return TrialFailed(title, reason + more, dead_end=is_dead_end({each.check for each in failed}))


def _stop_if_failed(turn: Turn) -> None:
    if failed := [check for check in turn.checks if not check.passed and not check.soft]:
        raise _failure(failed)


def _concealed(exchange: Exchange) -> Exchange:
    return replace(exchange, messages=without_sensitive(exchange.messages), answer=without_sensitive(exchange.answer))


class Trial:
    def __init__(self, stage: Stage, test: Test | CaseTest) -> None:
        self._interrupted: list[Usage] = []
        self._stage = stage = stage.telling(self._interrupted.append)
        self._test = test
        self._turns: list[Turn] = []
        self._sandbox = Sandbox(test, self._turns, stage.outside, needs_mocks=not stage.is_broken)
        self._scene = scene_for(stage.agent, test, self._sandbox, stage.model)
        self._scene.open_model = stage.open_model
        self._evaluator = Evaluator(stage, test.name)
        self._masks = Masks(stage.agent.guardrails.input)
        self._greeting: Reply | None = None
        self._over_all_turns = False
        self._unusable = NOTHING_SPENT
        self._unseen: CouldNotRun | None = None
        self._start = perf_counter()

    @property
    def usage(self) -> Usage:
        """What has been spent so far, for a trial that is interrupted."""
        return total([self._scene.usage, self._unusable, *self._interrupted])

    async def play(self) -> TrialResult:
        try:
            async with asyncio.timeout(limits.TRIAL_SECONDS):
                await self._play()
        except TrialFailed as failure:
            where = "" if self._over_all_turns else f"Turn {len(self._turns)}: "
            # A simulation meets one fault at different turns, and its trials still belong together.
            title = where + failure.title if isinstance(self._test, Script) else failure.title
            title = STOPPED if failure.dead_end and self._stage.is_broken else title
            return await self._result("failed", title, where + failure.reason, failure.offered_mock)
        except TemplateError as error:
            title = STOPPED if self._stage.is_broken else "The prompt could not be built"
            return await self._result("failed", title, f"The prompt could not be built: {error}")
        except CouldNotRun as error:
            self._unusable = error.usage
            return await self._unjudged(error)
        except OutOfBudget as error:
            return replace(await self._result("out_of_budget", "Out of budget", error.detail), lasting=True)
        except TimeoutError:
            return await self._unjudged(
                CouldNotRun("timeout", f"The trial took over {limits.TRIAL_SECONDS // 60} minutes.")
            )
        return await self._result("passed")

    async def _play(self) -> None:
        test = self._test
        if greeting := recall(self._scene, test.past):
            await guard_replies(self._scene, opening := Turn(0, None, [greeting]))
            self._greeting = next(iter(opening.replies), None)
        match test:
            case Script():
                for scripted in test.turns:
                    await self._play_scripted(scripted)
            case NextReply():
                await self._answer(self._new_turn(test.user), test.expect)
                await self._grade(test, self._turns)
            case ToolCallTest():
                await self._play_tool_call(test)
            case Simulation():
                await self._simulate(test)
            case CaseTest():
                await self._play_case(test)

    def _new_turn(self, user: str | None) -> Turn:
        self._turns.append(new_turn(self._stage.agent, len(self._turns) + 1, user))
        return self._turns[-1]

    async def _answer(self, turn: Turn, expect: Expect | None, *, may_be_silent: bool = False) -> None:
        await take_turn(self._scene, turn)
        await fall_in()
        if expect and expect.allows_silence:
            # A simulation's `lost` is met by any one turn, and must not excuse the silence of the others.
            only_if_lost = isinstance(self._test, Simulation) and not (expect.replies and expect.replies.max == 0)
            may_be_silent = turn.lost or not only_if_lost
        check = partial(implicit_checks, turn, self._scene.agent.toolbox, may_be_silent=may_be_silent)
        turn.checks = await aside(sum(len(reply.text) for reply in turn.replies), check)

    async def _play_scripted(self, scripted: ScriptTurn) -> None:
        scene = self._scene
        if scene.conversation.ended:
            scene.conversation = new_conversation(scene.agent, scene.conversation.contact)
            greet(scene)
        turn = self._new_turn(scripted.user)
        if scripted.tap is not None:
            turn.user = self._tapped(scripted.tap)
        await self._answer(turn, scripted.expect)
        outcomes = await self._outcomes(scripted.expect, [turn])
        if scripted.expect_soft:
            try:
                outcomes += await self._outcomes(scripted.expect_soft, [turn], soft=True)
            except CouldNotRun as error:
                outcomes.append(CheckResult("expect_soft", False, "checks that finish", error.detail, soft=True))
        await self._decide(outcomes, 1)

    async def _play_case(self, test: CaseTest) -> None:
        turn = self._new_turn(render_text(self._stage.agent.user_prompt or "", Scope(self._scene)))
        await self._answer(turn, test.expect)
        await self._decide(await self._outcomes(test.expect, [turn], test.evaluations), 1)

    async def _outcomes(
        self, expect: Expect | None, turns: Sequence[Turn], own: Sequence[Evaluation] = (), *, soft: bool = False
    ) -> list[Outcome]:
        turn = turns[0] if len(turns) == 1 else as_one_turn(turns)
        evaluations = {each.name: each for each in own}
        evaluations |= self._evaluator.named_in(expect, but=evaluations)
        evaluated = await self._evaluator.evaluate(evaluations.values(), turn, soft=soft)
        if expect and self._stage.agent.remote:
            evidence = Evidence(self._stage.agent, turns, self._test)
            expect = evidence.decidable(expect)
            if soft:
                evaluated += [CheckResult("expect_soft", False, "evidence", gap, soft=True) for gap in evidence.gaps]
            else:
                self._unseen = evidence.fault
        return [*(await patiently(expect.grade, turn, soft=soft) if expect else ()), *evaluated]

    async def _play_tool_call(self, test: ToolCallTest) -> None:
        turn, wanted = self._new_turn(test.user), RequiredCall.model_construct(name=test.tool, args=test.args)
        calls = turn.tool_calls
        try:
            await self._answer(turn, None, may_be_silent=True)
        except (TrialFailed, CouldNotRun, OutOfBudget) as stop:
            # A forbidden call is the verdict, whatever stopped the turn after it.
            if not (test.absent and isinstance((await patiently(never_made, wanted, calls))[1], str)):
                raise
            if isinstance(stop, CouldNotRun):
                self._unusable = stop.usage
        evidence = Evidence(self._stage.agent, [turn], test)
        finding = await patiently(
            lambda: never_made(wanted, calls) if test.absent else next(each_made([wanted], calls))
        )
        if (test.absent and isinstance(finding[1], str)) or evidence.sees(test.tool, "tool_call"):
            if test.only_call and not evidence.sees_every_call("only_call"):
                self._unseen = evidence.fault
            findings = [finding, *([at_most_one(calls)] if test.only_call else [])]
            await self._decide([outcome("tool_call", each) for each in findings], 1)
        else:
            self._unseen = evidence.fault
            await self._decide([], 1)

    async def _simulate(self, test: Simulation) -> None:
        stage, conversation = self._stage, self._scene.conversation
        scenario = stage.redactor.text(test.scenario)
        consultant = stage.consultant("simulator", self._scene.trace.exchanges, test.user_model_name)
        simulator = Simulator(consultant, scenario, self._masks)
        for _ in range(test.max_turns):
            seen = stage.redactor.value(seen_by_contact(self._greeting, test.past, self._turns))
            move = await simulator.move(seen, conversation.menu)
            if move.text is None:
                break
            await self._answer(turn := self._new_turn(move.text), test.expect)
            _stop_if_failed(turn)
            if move.last or conversation.ended or conversation.paused:
                break
        self._over_all_turns = True
        await self._grade(test, self._turns)

    async def _grade(self, test: JudgedTest, turns: list[Turn]) -> None:
        outcomes = await self._outcomes(test.expect, turns)
        await self._decide([*outcomes, *(outcome("judge", criterion_met(each)) for each in test.criteria)], len(turns))

    async def _decide(self, outcomes: Iterable[Outcome], turns_judged: int) -> None:
        """Record the outcomes on the last turn. The judge is asked last, and only if nothing has failed."""
        turn, waiting = self._turns[-1], []
        for each in outcomes:
            if isinstance(each, OpenCheck):
                waiting.append(each)
            else:
                turn.checks.append(each)
        _stop_if_failed(turn)
        if self._evaluator.fault:
            raise self._evaluator.fault
        if self._stage.agent.remote:
            evidence = Evidence(self._stage.agent, self._turns, self._test)
            evidence.look_at_mocks()
            if fault := self._unseen or evidence.fault:
                raise fault
        if waiting:
            test = self._test
            examples = (
                Examples(test.success_examples, test.failure_examples) if isinstance(test, NextReply) else NO_EXAMPLES
            )
            name = self._test.judge_model_name if isinstance(self._test, Simulation) else None
            judge = Judge(self._stage.consultant("judge", self._scene.trace.exchanges, name))
            transcript, caveat = self._transcript(turns_judged), about_unseen_calls(self._turns)
            hearing = Hearing(judge, self._stage.redactor, transcript, examples, self._masks, caveat)
            await hearing.settle(waiting, turn.checks)
            _stop_if_failed(turn)

    def _transcript(self, turns_judged: int) -> JsonObject:
        greeting = [{"role": "agent", "text": self._greeting.text}] if self._greeting else []
        now = self._scene.now()
        return {
            "time": f"{now:%A}, {now.isoformat(timespec='seconds')}",
            "contact": self._test.contact.model_dump(),
            "history": [*greeting, *recalled(self._test.past), *happened_in(self._turns[:-turns_judged])],
            "transcript": list(happened_in(self._turns[-turns_judged:])),
        }

    def _tapped(self, tap: str) -> str:
        conversation = self._scene.conversation
        if option := conversation.option(tap):
            return option.label
        labels = ", ".join(f"`{option.label}`" for option in conversation.menu)
        there = f"the last menu has {labels}" if labels else "no menu was sent"
        raise TrialFailed(f"tap: no option `{tap}`", sentence(f"`tap` failed: expected an option `{tap}`, but {there}"))

    async def _unjudged(self, error: CouldNotRun) -> TrialResult:
        return await self._result("could_not_run", f"Could not run: {error.cause}", error.detail, error=error)

    async def _result(
        self,
        status: Verdict,
        title: str | None = None,
        reason: str | None = None,
        offered_mock: JsonObject | None = None,
        error: CouldNotRun | None = None,
    ) -> TrialResult:
        await fall_in()
        size = len(dumps([self._turns, self._evaluator.log]))
        return await aside(size, partial(self._recorded, status, title, reason, offered_mock, error))

    def _recorded(
        self,
        status: Verdict,
        title: str | None,
        reason: str | None,
        offered_mock: JsonObject | None,
        error: CouldNotRun | None,
    ) -> TrialResult:
        scene, test = self._scene, self._test
        past_calls = [[call.args, call.result] for message in test.history for call in message.tool_calls]
        given = [*scene.variables.layers, test.contact.attributes, *past_calls]
        scene.trace.exchanges[:] = map(_concealed, scene.trace.exchanges)
        redactor = self._stage.redactor.concealing(self._turns, scene.trace.messages, given)
        output = self._evaluator.output(self._turns[-1]) if self._turns else None
        unused = self._sandbox.mocks.unused
        record = TrialRecord(self._turns, scene.trace, unused, offered_mock, output, self._evaluator.log)
        return TrialResult(
            status,
            error.cause if error else None,
            title if title in (None, STOPPED) else redactor.line(str(title), 300),
            reason and redactor.line(reason),
            self.usage,
            perf_counter() - self._start,
            redactor.stored(record),
            bool(error and error.lasting),
            self._evaluator.outcomes,
        )
