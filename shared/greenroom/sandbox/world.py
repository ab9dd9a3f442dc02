"""The World of a test, in which a step is done in memory, is answered by a mock, or ends the trial."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial

import httpx
import respx
from respx.models import AllMockedAssertionError

from greenroom.core.concurrency import offload
from greenroom.core.jsons import Json, JsonObject, as_text, dumps
from greenroom.core.matching.patterns import with_timeout
from greenroom.core.redaction import Redactor
from greenroom.core.state import State
from greenroom.core.transcript import ReportedCall, ToolCall, Turn
from greenroom.document.agent import actions
from greenroom.document.agent.tools import Tool
from greenroom.document.tests.http_mocks import mocked_response
from greenroom.document.tests.kinds import BaseTest, ToolCallTest
from greenroom.document.tests.mocks import Mock
from greenroom.runtime.delivery import arguments_to_deliver
from greenroom.runtime.http import send_request
from greenroom.runtime.local_actions import is_local, perform_local, token_output
from greenroom.runtime.model import SealReport
from greenroom.runtime.remote_state import RemoteState
from greenroom.runtime.searches import contact_fits, messages_mentioning
from greenroom.runtime.steps import BuiltStep
from greenroom.runtime.world import Outside, StepFailed, ToolAnswer
from greenroom.sandbox.backend import Backend, BackendClient
from greenroom.sandbox.connections import explain_blocked, mock_for_connection
from greenroom.sandbox.mocks import MockableCall, Mocks
from greenroom.sandbox.searchable_messages import SearchableMessages

_NEVER_REAL = "The tool that a `tool_call` test is about is never called for real."


class TrialFailed(Exception):
    """The trial fails at once, whatever the agent would say next."""

    def __init__(
        self, title: str, reason: str, offered_mock: JsonObject | None = None, *, dead_end: bool = False
    ) -> None:
        super().__init__(reason)
        self.title = title
        self.reason = reason
        self.offered_mock = offered_mock
        self.dead_end = dead_end
        """Any test would have failed here, whatever it expects."""


def _mock_output(mock: Mock) -> Json:
    if mock.error is not None:
        raise StepFailed(mock.error)
    return mock.output


def _other_contact_failure(need: MockableCall) -> TrialFailed:
    offered = need.offered_mock()
    reason = (
        f"the {need} asked for {as_text(need.shown_input)}, but a test can reach only its own contact and "
        f"conversation. If that is meant, a mock to paste: {as_text(offered)}."
    )
    return TrialFailed(f"{need.tool} asked for someone else's data", reason, offered, dead_end=True)


class Sandbox:
    def __init__(
        self,
        test: BaseTest,
        turns: Sequence[Turn],
        outside: Outside | None,
        redactor: Redactor,
        *,
        needs_mocks: bool = True,
        clock: datetime | None = None,
        backend: BackendClient | None = None,
    ) -> None:
        """Set up one trial's World. Without `needs_mocks`, a step that has no mock fails, and the turn goes on."""
        self._needs_mocks = needs_mocks
        self.state = State(test.state)
        self.shared_state: JsonObject = {}
        """The document's state, of which a remote keeps one copy for all trials."""
        self.mocks = Mocks(test.mocks, self.state)
        self.backend = Backend(backend, self.state, redactor) if backend else None
        self._test = test
        self.messages = SearchableMessages(test, turns, redactor)
        self._outside = outside
        self._redactor = redactor
        self._clock = test.clock or clock or datetime.now(UTC)
        self._call: ToolCall
        self._step: BuiltStep

    def now(self) -> datetime:
        return self._clock

    async def answer_tool(self, tool: Tool, call: ToolCall) -> ToolAnswer | None:
        self._call = call
        # The mock of a tool that the caller runs stands for the caller, and so sees what the caller would get.
        args = call.args if tool.steps else arguments_to_deliver(call.args, self._redactor)
        # The document's mock of the whole tool must not keep the test's own mock of a step from being played.
        if mock := await self._mock_for(MockableCall(call.name, args), own_only=self.mocks.has_own_for_steps(tool)):
            call.mocked = True
            call.actions_not_played = [step.action for step in tool.steps]
            if any(actions.action_named(step.action).goes_to for step in tool.steps):
                with self._errors_without_credentials():
                    return ToolAnswer(self._redactor.value(_mock_output(mock)))
            return ToolAnswer(_mock_output(mock))
        if self.backend and tool.name in self.backend.tools and not self._has_step_mock(tool):
            call.mocked = True
            call.actions_not_played = [step.action for step in tool.steps]
            return ToolAnswer(await self.backend.call_tool(tool.name, args))
        return None if tool.steps else ToolAnswer(await self._unmocked(tool, MockableCall.of_call(call)))

    def _has_step_mock(self, tool: Tool) -> bool:
        mocks = self._test.mocks if self._test.tool_mocking.mocks(tool.name) else ()
        return any(mock.covers(tool.name, step.id, step.action) for step in tool.steps for mock in mocks)

    @contextmanager
    def _errors_without_credentials(self) -> Iterator[None]:
        try:
            yield
        except StepFailed as failure:
            raise StepFailed(self._redactor.text(failure.detail), self._redactor.value(failure.output)) from None

    async def perform(self, step: BuiltStep) -> Json:
        if not (self._redactor.knows_secrets and actions.action_named(step.action).goes_to):
            return await self._perform(step)
        # Production takes credentials out of a server's answer before the model sees it, so a mock's loses them too.
        with self._errors_without_credentials():
            output = await self._perform(step)
        return await offload(len(dumps(output)), partial(self._redactor.value, output))

    async def _perform(self, step: BuiltStep) -> Json:
        need = MockableCall.of_step(step)
        if step.action == actions.HTTP:
            self._step = step
            try:
                return await send_request(self._client, step.input_as(actions.Request), step.idempotency_key)
            except AllMockedAssertionError:
                pass  # Its message holds the whole URL, so it is not kept as a cause.
        elif step.tool.name not in step.context.agent.builtin_tools and (mock := await self._mock_for(need)):
            step.played.mocked = True
            output = _mock_output(mock)
            if is_local(step):
                perform_local(step)  # A mock sets the output. It must not hide a reply or a pause from the checks.
            return output
        elif is_local(step):
            return perform_local(step)
        elif isinstance(step.typed, actions.Search):
            return {"items": list(self._search(step, step.typed))[: step.typed.limit]}
        elif step.action == actions.STEP_TOKEN:
            return token_output(step)
        return await self._unmocked(step.tool, need)

    def mocks_for_remote(self) -> tuple[list[JsonObject], JsonObject]:
        test, mocks, mocking = self._test, self.mocks.as_left(), self._test.tool_mocking
        if isinstance(test, ToolCallTest) and (mocking.fallback == "real" or not mocking.mocks(test.tool)):
            mocks.append({"tool": test.tool, "error": _NEVER_REAL})
            if not mocking.mocks(test.tool):
                mocking = mocking.model_copy(update={"strategy": "selected", "tools": [*mocking.tools, test.tool]})
        return mocks, mocking.model_dump()

    def state_for_remote(self) -> RemoteState | None:
        # With a backend, the adapter reads the state from the trial's instance.
        uses_state = self.backend is None and any(mock.uses_state for mock in self._test.mocks)
        return RemoteState(self.shared_state or self.state.base, self.state.value) if uses_state else None

    async def record_remote_calls(self, calls: Sequence[ReportedCall], stops_at: str | None) -> None:
        # A remote cannot be stopped at the call that settles a test, so from there on it needs no mocks.
        stopped, mocking = False, self._test.tool_mocking
        by_backend = await self.backend.changes_made_by(calls) if self.backend and calls else {}
        for call in calls:
            need, stopped = MockableCall.of_call(call), stopped or call.name == stops_at
            if self.backend and call.id in by_backend:
                self.backend.apply(by_backend[call.id])
            elif call.mocked:
                await self.mocks.used_by_remote(need, call.mock, call.result)
            elif call.unmocked and not stopped:
                raise self._no_mock(need, await with_timeout(self.mocks.nearest, [need], call.args), call.args)
            elif call.error and mocking.fallback == "error" and mocking.mocks(call.name):
                call.real = False

    async def record_remote_seal(self, seal: SealReport) -> None:
        for request in seal.mocked:
            self.mocks.count_use(request.mock)
        for blocked in seal.blocked[:1]:
            title = f"No mock for a connection to {blocked.address}"
            raise TrialFailed(title, explain_blocked(blocked), mock_for_connection(blocked), dead_end=True)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        """Return an HTTP client whose only transport is this trial's own respx router."""
        router = respx.Router(assert_all_mocked=True, assert_all_called=False)
        router.route().mock(side_effect=self._answer_request)
        return httpx.AsyncClient(transport=httpx.MockTransport(router.async_handler), trust_env=False)

    async def _answer_request(self, _: httpx.Request) -> httpx.Response:
        if (mock := await self._mock_for(MockableCall.of_step(self._step))) is None:
            raise AllMockedAssertionError
        self._step.played.mocked = True
        return mocked_response(mock)

    async def _mock_for(self, need: MockableCall, *, own_only: bool = False) -> Mock | None:
        if not (self._test.mocks and self._test.tool_mocking.mocks(need.tool)):
            return None
        return await self.mocks.take(need, self._call.args if need.step else need.input, own_only=own_only)

    async def _unmocked(self, tool: Tool, need: MockableCall) -> Json:
        mocking, step = self._test.tool_mocking, need.step
        fallback = mocking.fallback if mocking.mocks(tool.name) else "real"
        if self._needs_mocks and step and step.action in (actions.GET_CONTACT, actions.GET_CONVERSATION):
            raise _other_contact_failure(need)
        if fallback == "error" or not self._needs_mocks:
            raise StepFailed(f"The tool `{tool.name}` is not available.")
        if fallback == "real" and isinstance(self._test, ToolCallTest) and tool.name == self._test.tool:
            why = _NEVER_REAL
        elif fallback == "real" and tool.real_in_tests and self._outside and step and step.origin:
            # A test's variables could otherwise send the agent's hidden headers to a host of their choosing.
            if step.origin in step.context.agent.origins_for(step.step):
                return await self._outside.send(step)
            why = f"It is not called for real at {step.origin}, which only this test's variables name."
        elif fallback == "real":
            why = 'It is called for real only if it sends somewhere and its tool has `"real_in_tests": true`.'
        else:
            why = await with_timeout(self.mocks.nearest, [need, MockableCall.of_call(self._call)], self._call.args)
        raise self._no_mock(need, why, self._call.args)

    def _no_mock(self, need: MockableCall, why: str, args: Json) -> TrialFailed:
        if not self._test.tool_mocking.mocks(need.tool):
            why += " This test's `tool_mocking` leaves the tool out, so change that before adding a mock."
        offered = self.mocks.offered_mock(need, args)
        # The input goes last, because a long reason loses its end.
        reason = (
            f"the {need} needs a mock and has none. {why} A mock to paste: {as_text(offered)}. "
            f"The input was {as_text(need.shown_input)}."
        )
        return TrialFailed(f"No mock for the {need}", reason, offered, dead_end=True)

    def _search(self, step: BuiltStep, search: actions.Search) -> Iterator[JsonObject]:
        """Answer a search from memory, since a test has only its own contact and conversation."""
        conversation = step.context.conversation
        contact = conversation.contact
        if isinstance(search, actions.ContactSearch):
            if contact_fits(contact, search):
                yield contact.as_json()
            return
        assert isinstance(search, actions.ConversationSearch)
        conversation_id = search.conversation_id if isinstance(search, actions.MessageSearch) else None
        if search.contact_id not in (None, contact.id) or conversation_id not in (None, conversation.id):
            raise _other_contact_failure(MockableCall.of_step(step))
        said = messages_mentioning(search.query, conversation.id, self.messages.all())
        if isinstance(search, actions.MessageSearch):
            yield from said
        elif said:
            yield conversation.as_json()
