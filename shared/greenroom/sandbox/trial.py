"""Plays one trial, from a fresh conversation to a verdict and the record that is stored."""

from collections.abc import Awaitable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from greenroom.core import limits
from greenroom.core.concurrency import offload, yield_to_other_trials
from greenroom.core.errors import Cause, CouldNotRun, OutOfBudget
from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.printable import with_full_stop
from greenroom.core.redaction import without_sensitive
from greenroom.core.state import State, StateSpan
from greenroom.core.timeouts import Timeout
from greenroom.core.transcript import Exchange, Reply, Turn, were_sealed
from greenroom.core.usage import NOT_MEASURED, NOTHING_SPENT, AgentSpending, Usage, total
from greenroom.document.base.templates import TemplateError, render_text
from greenroom.document.checks.expect import Expect
from greenroom.document.checks.implicit import implicit_checks
from greenroom.document.datasets.datasets import CaseTest
from greenroom.document.tests.kinds import NextReply, Script, Simulation, Test, ToolCallTest
from greenroom.runtime.cache_hints import TrialCaching
from greenroom.runtime.conversation import Conversation
from greenroom.runtime.guardrails import guard_replies
from greenroom.runtime.masks import Masks
from greenroom.runtime.reply_stream import PieceListener
from greenroom.runtime.turn import greet, new_turn, take_turn
from greenroom.runtime.turn_context import TemplateScope
from greenroom.sandbox.delivery import as_delivered, remove_credentials_from_state
from greenroom.sandbox.grader import Grader, made_forbidden_call
from greenroom.sandbox.mocks import Mocks
from greenroom.sandbox.recorder import Recorder
from greenroom.sandbox.simulator import Simulator
from greenroom.sandbox.transcripts import redact_steps_in_prompt, seen_by_contact
from greenroom.sandbox.trial_context import TrialContext
from greenroom.sandbox.trial_record import TrialRecord, state_changes_in
from greenroom.sandbox.trial_setup import (
    add_test_history,
    expects_call,
    fill_variables,
    new_conversation,
    turn_context_for,
)
from greenroom.sandbox.world import Sandbox, TrialFailed
from greenroom.verdicts.probes import STOPPED
from greenroom.verdicts.status import Verdict


@dataclass(slots=True)  # Not frozen: it is built very often, and freezing triples the cost.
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
    """Whether the failure would recur in every other trial of the run."""
    evaluations: dict[str, bool] | None = None
    """The outcome of each evaluation that was decided."""
    sealed: bool | None = None
    """Whether a remote reported a seal with each of its answers."""
    agent_spending: AgentSpending = NOT_MEASURED


def _redact_exchange(exchange: Exchange) -> Exchange:
    messages = exchange.messages
    if exchange.role == "judge":
        messages = [message | {"content": redact_steps_in_prompt(message["content"])} for message in messages]
    return replace(exchange, messages=without_sensitive(messages), answer=without_sensitive(exchange.answer))


class Trial:
    def __init__(
        self, trial_context: TrialContext, test: Test | CaseTest, repeat: int = 0, recorder: Recorder | None = None
    ) -> None:
        trial_context, test = fill_variables(trial_context, test)
        self._unanswered: list[Usage] = []
        """What was spent on calls that failed or were cancelled."""
        self._trial_context = trial_context = trial_context.copy_for_trial(self._unanswered.append, recorder)
        self._test = test
        self._repeat = repeat
        self._turns: list[Turn] = []
        self._sandbox = Sandbox(
            test,
            self._turns,
            trial_context.outside,
            trial_context.redactor,
            needs_mocks=not trial_context.is_broken,
            clock=recorder.clock if recorder else None,
            backend=trial_context.backend,
        )
        self._sandbox.shared_state = trial_context.shared_state
        self._context = turn_context_for(trial_context.agent, test, self._sandbox, trial_context.model, repeat)
        if self._sandbox.backend and trial_context.agent.remote:
            self._context.model = self._sandbox.backend.introduce_to(trial_context.model)
        self._context.open_model = trial_context.open_recorded if recorder else trial_context.open_model
        self._context.qualify_judge = partial(trial_context.qualify_judge, self._context.trace.exchanges)
        self._context.after_callers_tools = self._store_state
        usual = trial_context.agent.variables_in(test.environment)
        self._caching = self._context.caching = TrialCaching(
            usual_variables=usual.under(test.dataset_variables) if isinstance(test, CaseTest) else usual,
            has_own_clock=test.clock is not None,
            expects_call=partial(expects_call, test, self._turns, self._sandbox.mocks),
            is_last_turn=not isinstance(test, Script | Simulation),
        )
        self._masks = Masks(trial_context.agent.guardrails.input)
        self._grader = Grader(trial_context, test, self._context, self._turns, self._masks, self._sandbox.backend)
        self._over_all_turns = False
        self.record_redactor = trial_context.redactor
        """Once the trial has ended, this hides every value that its record hides."""
        self._start = perf_counter()

    @property
    def usage(self) -> Usage:
        """What has been spent so far, for a trial that is interrupted."""
        answered = self._context.usage
        return total([answered, *self._unanswered]) if self._unanswered else answered

    @property
    def state(self) -> State:
        return self._sandbox.state

    @property
    def conversation(self) -> Conversation:
        return self._context.conversation

    @property
    def mocks(self) -> Mocks:
        return self._sandbox.mocks

    @property
    def greeting(self) -> Reply | None:
        """The `first_message` that went out with the first turn."""
        return self._grader.greetings.get(1)

    def stream_to(self, listener: PieceListener) -> None:
        """Tell `listener` the replies as they are written. The test must have only one turn."""
        self._context.stream_to(listener, self._trial_context.redactor)

    async def play(self) -> TrialResult:
        try:
            await self._play_in_time()
        except TrialFailed as failure:
            where = "" if self._over_all_turns else f"Turn {len(self._turns)}: "
            # A simulation's trials can meet the same fault at different turns, and must still be grouped together.
            title = where + failure.title if isinstance(self._test, Script) else failure.title
            title = STOPPED if failure.dead_end and self._trial_context.is_broken else title
            return await self._result("failed", title, where + failure.reason, failure.offered_mock)
        except TemplateError as error:
            title = STOPPED if self._trial_context.is_broken else "The prompt could not be built"
            return await self._result("failed", title, f"The prompt could not be built: {error}")
        except CouldNotRun as error:
            return await self._could_not_run(error)
        except OutOfBudget as error:
            return replace(await self._result("out_of_budget", "Out of budget", error.detail), lasting=True)
        except TimeoutError:
            return await self._could_not_run(
                CouldNotRun("timeout", f"The trial took over {limits.TRIAL_SECONDS // 60} minutes.")
            )
        return await self._result("passed")

    async def _play_in_time(self) -> None:
        backend = self._sandbox.backend
        try:
            with Timeout(limits.TRIAL_SECONDS):
                async with backend.running() if backend else nullcontext():
                    test = self._test
                    await self._send_greeting(add_test_history(self._context, test.past), 0 if test.past else 1)
                    await self._play(test)
        except (TrialFailed, TemplateError):
            raise
        except Exception as error:
            if isinstance(error, CouldNotRun):
                self._unanswered.append(error.usage)
            self._over_all_turns = isinstance(self._test, Simulation)
            await self._grader.stop_if_failed_already()
            raise
        finally:
            # It refers back to this trial, which would then stay in memory until the garbage collector ran.
            self._context.after_callers_tools = None

    async def _send_greeting(self, greeting: Reply | None, with_turn: int) -> None:
        if greeting:
            await guard_replies(self._context, opening := Turn(0, None, [greeting]))
            if opening.replies:
                self._grader.greetings[with_turn] = self._sandbox.messages.greetings[with_turn] = opening.replies[0]

    def _play(self, test: Test | CaseTest) -> Awaitable[None]:
        match test:
            case Script():
                return self._play_script(test)
            case NextReply():
                return self._play_next_reply(test)
            case ToolCallTest():
                return self._play_tool_call(test)
            case Simulation():
                return self._simulate(test)
            case CaseTest():
                return self._play_case(test)

    def _new_turn(self, user: str | None) -> Turn:
        self._turns.append(new_turn(self._trial_context.agent, len(self._turns) + 1, user))
        return self._turns[-1]

    async def _answer(self, turn: Turn, *expects: Expect | None, may_be_silent: bool = False) -> None:
        """Play the turn. Only the test's own `expects` can excuse it from an implicit check, and never `always`."""
        state = self._sandbox.state
        before, writes = state.value, len(state.written)
        try:
            await take_turn(self._context, self._sandbox, turn)
        finally:
            turn.state = StateSpan(before, state.value, state.written[writes:])
        await yield_to_other_trials()
        tools, may_be_blocked = self._context.agent.toolbox, False
        for expect in filter(None, expects):
            may_be_blocked |= expect.allows_blocked_prompt
            if expect.allows_silence:
                # A simulation's `lost` is met by any one turn, and must not excuse the silence of the others.
                only_if_lost = isinstance(self._test, Simulation) and not expect.always_allows_silence
                may_be_silent = turn.lost or not only_if_lost
        check = partial(implicit_checks, turn, tools, may_be_silent=may_be_silent, may_be_blocked=may_be_blocked)
        turn.checks = await offload(sum([len(reply.text) for reply in turn.replies]), check)
        await self._store_state()
        if self._trial_context.redactor.knows_secrets:
            await offload(len(dumps(turn)), partial(self._deliver, turn))

    async def _store_state(self) -> None:
        """Leave the conversation as production's next message would find it in the store."""
        await self._sandbox.messages.store(self._context)
        if self._trial_context.redactor.knows_secrets:
            remove_credentials_from_state(self._context.conversation, self._trial_context.redactor)

    def _deliver(self, turn: Turn) -> None:
        """Leave in the turn what production would deliver, and give the grader what the agent wrote."""
        redactor = self._trial_context.redactor
        if (delivered := as_delivered(turn, self._context.agent, redactor)) is not turn:
            self._grader.turns_as_written[turn.number] = replace(turn)
            vars(turn).update(vars(delivered))

    async def _play_script(self, test: Script) -> None:
        context = self._context
        for number, scripted in enumerate(test.turns, 1):
            self._caching.is_last_turn = number == len(test.turns)
            if context.conversation.ended:
                agent, contact = context.agent, context.conversation.contact
                context.start_over(new_conversation(agent, contact, test, repeat=self._repeat, first_turn=number))
                await self._send_greeting(greet(context), number)
            turn = self._new_turn(scripted.user)
            if scripted.tap is not None:
                turn.user = self._label_of_tap(scripted.tap)
            await self._answer(turn, scripted.expect)
            await self._grader.grade_scripted(scripted, turn)

    async def _play_next_reply(self, test: NextReply) -> None:
        await self._answer(self._new_turn(test.user), test.expect)
        await self._grader.grade_all_turns(test)

    async def _play_case(self, test: CaseTest) -> None:
        turn = self._new_turn(render_text(self._trial_context.agent.user_prompt or "", TemplateScope(self._context)))
        await self._answer(turn, test.expect, test.case_expect)
        await self._grader.grade_case(test, turn)

    async def _play_tool_call(self, test: ToolCallTest) -> None:
        turn = self._new_turn(test.user)
        try:
            await self._answer(turn, may_be_silent=True)
        except TrialFailed:
            # A forbidden call is a better reason than the missing mock that stopped the turn after it.
            if not await made_forbidden_call(test, turn.tool_calls):
                raise
        await self._grader.grade_tool_call(test, turn)

    async def _simulate(self, test: Simulation) -> None:
        trial_context, conversation = self._trial_context, self._context.conversation
        scenario = trial_context.redactor.text(test.scenario)
        helper_model = trial_context.helper_model("simulator", self._context.trace.exchanges, test.user_model_name)
        simulator = Simulator(helper_model, scenario, self._masks)
        greeting = next(iter(self._grader.greetings.values()), None)
        for number in range(1, test.max_turns + 1):
            self._caching.is_last_turn = number == test.max_turns
            seen = trial_context.redactor.value(seen_by_contact(greeting, test.past, self._turns))
            move = await simulator.move(seen, conversation.menu, is_last=self._caching.is_last_turn)
            self._caching.is_last_turn |= move.last
            if move.text is None:
                break
            await self._answer(turn := self._new_turn(move.text), test.expect)
            await self._grader.grade_simulated_turn(turn)
            if move.last or conversation.ended or conversation.paused:
                break
        self._over_all_turns = True
        await self._grader.grade_all_turns(test)

    def _label_of_tap(self, tap: str) -> str:
        conversation = self._context.conversation
        if option := conversation.option(tap):
            return option.label
        labels = ", ".join(f"`{option.label}`" for option in conversation.menu)
        there = f"the last menu has {labels}" if labels else "no menu was sent"
        raise TrialFailed(
            f"tap: no option `{tap}`", with_full_stop(f"`tap` failed: expected an option `{tap}`, but {there}")
        )

    async def _could_not_run(self, error: CouldNotRun) -> TrialResult:
        return await self._result("could_not_run", f"Could not run: {error.cause}", error.detail, error=error)

    async def _result(
        self,
        status: Verdict,
        title: str | None = None,
        reason: str | None = None,
        offered_mock: JsonObject | None = None,
        error: CouldNotRun | None = None,
    ) -> TrialResult:
        await yield_to_other_trials()
        size = len(dumps([self._turns, self._grader.evaluator.log]))
        return await offload(size, partial(self._build_result, status, title, reason, offered_mock, error))

    def _build_result(
        self,
        status: Verdict,
        title: str | None,
        reason: str | None,
        offered_mock: JsonObject | None,
        error: CouldNotRun | None,
    ) -> TrialResult:
        context, test, evaluator = self._context, self._test, self._grader.evaluator
        past_calls = [[call.args, call.result] for message in test.history for call in message.tool_calls]
        state_changes, state_values = state_changes_in(self._turns)
        state_values += [{"secret": output} for output in self._sandbox.mocks.sensitive_outputs]
        given = [*context.variables.layers, test.contact.attributes, *past_calls, *state_values]
        context.trace.exchanges[:] = map(_redact_exchange, context.trace.exchanges)
        redactor = self._trial_context.redactor.concealing(self._turns, context.trace.messages, given)
        self.record_redactor = redactor
        output = evaluator.output(self._turns[-1]) if self._turns else None
        unused, recorder = self._sandbox.mocks.unused, self._trial_context.recorder
        record = TrialRecord(self._turns, context.trace, unused, offered_mock, output, evaluator.log, state_changes)
        return TrialResult(
            status,
            error.cause if error else None,
            title if title in (None, STOPPED) else redactor.line(str(title), 300),
            reason and redactor.line(reason),
            self.usage,
            # A replay takes the time that its calls once took, so that latency figures stay true.
            perf_counter() - self._start + (recorder.reused_seconds if recorder else 0),
            redactor.stored(record),
            bool(error and error.lasting),
            evaluator.outcomes,
            sealed=were_sealed(self._turns),
            agent_spending=self._measure_agent(),
        )

    def _measure_agent(self) -> AgentSpending:
        spent = self._context.trace.spent_on(self._turns)
        turn_seconds = spent.seconds / len(self._turns) if self._turns else None
        if spent.usage.estimated or spent.usage.incomplete:
            return AgentSpending(turn_seconds=turn_seconds)
        return AgentSpending(spent.usage.tokens, spent.usage.cost, turn_seconds)
