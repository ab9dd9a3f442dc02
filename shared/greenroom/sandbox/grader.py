"""Grades a trial's turns. A failed check is raised first: before missing evidence, and before the judge is asked."""

from collections.abc import Iterable, Sequence

from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import JsonObject
from greenroom.core.patterns import with_timeout
from greenroom.core.printable import with_full_stop
from greenroom.core.transcript import CheckResult, Reply, ToolCall, Turn
from greenroom.document.checks.expect import CHECKS, Expect
from greenroom.document.checks.outcomes import OpenCheck, Outcome, ask_judge, to_outcome
from greenroom.document.checks.tool_calls import (
    RequiredCall,
    grade_at_most_one_call,
    grade_forbidden_call,
    grade_required_calls,
)
from greenroom.document.datasets.datasets import CaseTest
from greenroom.document.datasets.evaluations import Evaluation
from greenroom.document.tests.kinds import JudgedTest, NextReply, ScriptTurn, Simulation, Test, ToolCallTest
from greenroom.runtime.masks import Masks
from greenroom.runtime.turn_context import TurnContext
from greenroom.sandbox.evaluator import Evaluator
from greenroom.sandbox.evidence import Evidence
from greenroom.sandbox.judge import NO_EXAMPLES, Examples, Judge
from greenroom.sandbox.judge_batch import JudgeBatch
from greenroom.sandbox.transcripts import about_unseen_calls, as_one_turn, happened_in, recalled
from greenroom.sandbox.trial_context import TrialContext
from greenroom.sandbox.unplayed import failures_from_unplayed_steps
from greenroom.sandbox.world import TrialFailed
from greenroom.verdicts.probes import is_dead_end


def _failure(failed: list[CheckResult]) -> TrialFailed:
    reason = " ".join(with_full_stop(f"`{c.check}` failed: expected {c.expected}, but {c.actual}") for c in failed[:5])
    more = f" Failed checks not listed here: {len(failed) - 5}." if len(failed) > 5 else ""
    first = failed[0]
    title = f"judge: {first.expected}" if first.reason else f"{first.check}: expected {first.expected}"
    names = {each.check for each in failed}
    caught_a_call = any(CHECKS[name].forbids_calls for name in names & CHECKS.keys())
    return TrialFailed(title, reason + more, dead_end=is_dead_end(names) and not caught_a_call)


def stop_if_failed(turn: Turn) -> None:
    if failed := [check for check in turn.checks if not check.passed and not check.soft]:
        raise _failure(failed)


def _required_call(test: ToolCallTest) -> RequiredCall:
    return RequiredCall.model_construct(name=test.tool, args=test.args)


async def made_forbidden_call(test: ToolCallTest, calls: Sequence[ToolCall]) -> bool:
    return test.absent and isinstance((await with_timeout(grade_forbidden_call, _required_call(test), calls))[1], str)


class Grader:
    """Grades one trial. Each `grade_` method records its checks on the last turn, and raises unless they hold."""

    def __init__(
        self,
        trial_context: TrialContext,
        test: Test | CaseTest,
        context: TurnContext,
        turns: Sequence[Turn],
        masks: Masks,
    ) -> None:
        self._trial_context = trial_context
        self._test = test
        self._context = context
        self._turns = turns
        self._masks = masks
        self._missing_evidence: CouldNotRun | None = None
        self.evaluator = Evaluator(trial_context, test.name)
        self.greeting: Reply | None = None

    async def grade_scripted(self, scripted: ScriptTurn, turn: Turn) -> None:
        outcomes = await self._outcomes(scripted.expect, [turn])
        if scripted.expect_soft:
            try:
                outcomes += await self._outcomes(scripted.expect_soft, [turn], soft=True)
            except CouldNotRun as error:
                outcomes.append(CheckResult("expect_soft", False, "checks that finish", error.detail, soft=True))
        await self._decide(outcomes, 1)

    async def grade_case(self, test: CaseTest, turn: Turn) -> None:
        await self._decide(await self._outcomes(test.expect, [turn], test.evaluations), 1)

    async def grade_tool_call(self, test: ToolCallTest, turn: Turn) -> None:
        wanted, calls, evidence = (
            _required_call(test),
            turn.tool_calls,
            Evidence(self._trial_context.agent, [turn], test),
        )
        finding = await with_timeout(
            lambda: grade_forbidden_call(wanted, calls) if test.absent else next(grade_required_calls([wanted], calls))
        )
        findings = []
        if (test.absent and isinstance(finding[1], str)) or evidence.sees(test.tool, "tool_call"):
            findings.append(finding)
            if test.only_call:
                evidence.sees_every_call("only_call")
                findings.append(grade_at_most_one_call(calls))
        self._missing_evidence = evidence.fault
        await self._decide([to_outcome("tool_call", each) for each in findings], 1)

    async def grade_all_turns(self, test: JudgedTest) -> None:
        turns = self._turns
        outcomes = await self._outcomes(test.expect, turns)
        await self._decide([*outcomes, *(to_outcome("judge", ask_judge(each)) for each in test.criteria)], len(turns))

    async def _outcomes(
        self, expect: Expect | None, turns: Sequence[Turn], own: Sequence[Evaluation] = (), *, soft: bool = False
    ) -> list[Outcome]:
        turn = turns[0] if len(turns) == 1 else as_one_turn(turns)
        evaluations = {each.name: each for each in own}
        evaluations |= self.evaluator.named_in(expect, but=evaluations)
        evaluated = await self.evaluator.evaluate(evaluations.values(), turn, soft=soft)
        if expect:
            evaluated += failures_from_unplayed_steps(
                expect, turn, self._trial_context.agent, self._test.contact.id, soft=soft
            )
        if expect and self._trial_context.agent.remote:
            evidence = Evidence(self._trial_context.agent, turns, self._test)
            expect = evidence.decidable(expect)
            if soft:
                evaluated += [CheckResult("expect_soft", False, "evidence", gap, soft=True) for gap in evidence.gaps]
            else:
                self._missing_evidence = evidence.fault
        return [*(await with_timeout(expect.grade, turn, soft=soft) if expect else ()), *evaluated]

    async def _decide(self, outcomes: Iterable[Outcome], turns_judged: int) -> None:
        """Record the outcomes on the last turn. The judge is asked last, and only if nothing has failed."""
        turn, waiting = self._turns[-1], []
        for each in outcomes:
            if isinstance(each, OpenCheck):
                waiting.append(each)
            else:
                turn.checks.append(each)
        stop_if_failed(turn)
        if self.evaluator.fault:
            raise self.evaluator.fault
        if self._trial_context.agent.remote:
            evidence = Evidence(self._trial_context.agent, self._turns, self._test)
            evidence.check_mocks()
            if fault := self._missing_evidence or evidence.fault:
                raise fault
        if waiting:
            test = self._test
            examples = (
                Examples(test.success_examples, test.failure_examples) if isinstance(test, NextReply) else NO_EXAMPLES
            )
            name = self._test.judge_model_name if isinstance(self._test, Simulation) else None
            judge = Judge(self._trial_context.helper_model("judge", self._context.trace.exchanges, name))
            transcript, caveat = self._transcript(turns_judged), about_unseen_calls(self._turns)
            batch = JudgeBatch(judge, self._trial_context.redactor, transcript, examples, self._masks, caveat)
            await batch.settle(waiting, turn.checks)
            stop_if_failed(turn)

    def _transcript(self, turns_judged: int) -> JsonObject:
        greeting = [{"role": "agent", "text": self.greeting.text}] if self.greeting else []
        now = self._context.now()
        return {
            "time": f"{now:%A}, {now.isoformat(timespec='seconds')}",
            "contact": self._test.contact.model_dump(),
            "history": [*greeting, *recalled(self._test.past), *happened_in(self._turns[:-turns_judged])],
            "transcript": list(happened_in(self._turns[-turns_judged:])),
        }
