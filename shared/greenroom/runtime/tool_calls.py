"""Reads the tool calls in a model's answer, and runs each one by playing its tool's steps."""

import asyncio
from time import perf_counter

from greenroom.core import limits
from greenroom.core.errors import CouldNotRun, did_you_mean
from greenroom.core.json_values import deeper_than
from greenroom.core.jsons import Json, JsonObject, loads
from greenroom.core.messages import ToolCallPart, ToolMessage
from greenroom.core.redaction import without_sensitive
from greenroom.core.timeouts import Timeout
from greenroom.core.transcript import Retrieved, ToolCall, Turn
from greenroom.document.agent import actions
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.tools import Tool
from greenroom.document.base.templates import TemplateError, render
from greenroom.runtime.conversation import PendingCall
from greenroom.runtime.guardrails import guard_outgoing, without_blocked
from greenroom.runtime.model import Completion
from greenroom.runtime.steps import BuiltStep, build_step, step_name
from greenroom.runtime.turn_context import TemplateScope, TurnContext
from greenroom.runtime.world import StepFailed, World

_CALLS_AT_A_STRETCH = 20
"""A mocked call waits for nothing, so a long list of them would hold up every other trial."""


def note_passages(context: TurnContext, turn: Turn, name: str, result: Json) -> bool:
    """Add the result of a retrieval tool to the trace. Return whether the tool is one."""
    if (tool := context.agent.toolbox.get(name)) and tool.retrieval:
        context.trace.retrieved.append(Retrieved(turn.number, name, without_sensitive(result)))
        return True
    return False


def out_of_time(agent: Agent) -> CouldNotRun:
    return CouldNotRun("timeout", f"The turn took over {agent.limits.turn_seconds:g} s (`limits.turn_seconds`).")


def _arguments(text: str) -> JsonObject | None:
    try:
        value = loads(text) if text.strip() else None
    except ValueError:
        return None
    if value is None:
        return {}
    return value if isinstance(value, dict) and not deeper_than(value, limits.NESTING) else None


def read_calls(context: TurnContext, completion: Completion) -> tuple[list[ToolCall], list[ToolCallPart]]:
    """Return the calls for the transcript, and for the history, where each has an id of its own and valid JSON."""
    calls, parts, ids = [], [], set()
    for position, requested in enumerate(completion.calls):
        fresh = requested.id.strip() and requested.id not in ids
        ids.add(call_id := requested.id if fresh else context.new_call_id(position))
        args = _arguments(requested.arguments)
        calls.append(ToolCall(call_id, requested.name, requested.arguments if args is None else args))
        parts.append(ToolCallPart(call_id, requested.name, requested.arguments if args else "{}", requested.echo))
    return calls, parts


async def run_calls(context: TurnContext, world: World, turn: Turn, calls: list[ToolCall], seconds: float) -> float:
    """Run the calls in the order asked for. Returns the seconds that they took."""
    start, done = perf_counter(), 0
    try:
        with Timeout(seconds):
            for call in calls:
                await _run_call(context, world, turn, call)
                done += 1
                if done % _CALLS_AT_A_STRETCH == 0 and done < len(calls):
                    await asyncio.sleep(0)
    except TimeoutError:
        # Providers refuse a history in which a call has no result.
        for call in calls[done:]:
            call.error = "The turn ran out of time before this tool gave a result."
            if any(step.real for step in call.steps):
                call.error += " What it had sent may have taken effect, so do not repeat it without checking."
            context.add(ToolMessage.from_result(call.id, {"error": call.error}))
        raise out_of_time(context.agent) from None
    return perf_counter() - start


def why_refused(agent: Agent, call: ToolCall) -> str | None:
    if call.name not in agent.toolbox:
        return f"There is no tool named `{call.name}`.{did_you_mean(call.name, agent.toolbox)}"
    if not isinstance(call.args, dict):
        return "The arguments are not a complete JSON object. Call the tool again."
    objections = agent.toolbox[call.name].arguments.objections(call.args)
    return objections and f"The arguments do not fit the tool's schema: {objections}"


async def _run_call(context: TurnContext, world: World, turn: Turn, call: ToolCall) -> None:
    call.after_replies = len(turn.replies)
    try:
        if objection := why_refused(context.agent, call):
            raise StepFailed(objection)
        call.accepted = True
        if call.name == context.stops_at:
            return
        tool = context.agent.toolbox[call.name]
        answer = await world.answer_tool(tool, call)
        if answer and answer.deferred:
            context.conversation.pending.append(PendingCall(call.id, call.name, call.args))
            return
        call.result = answer.result if answer else await play_steps(context, world, turn, tool, call)
        call.retrieval = note_passages(context, turn, call.name, call.result)
    except StepFailed as failure:
        call.error = failure.detail
        told = {key: value for key, value in (failure.output or {}).items() if key != "headers"}
        call.result = {"error": failure.detail} | told
    context.add(ToolMessage.from_result(call.id, call.result))


async def _play_step(world: World, built: BuiltStep, call: ToolCall) -> Json:
    step, scope, played = built.step, built.scope, built.played
    call.steps.append(played)
    start, outgoing = perf_counter(), len(built.turn.outbox)
    try:
        output = await world.perform(built)
        if scope.context.stream:
            scope.context.stream.send_finished(built.turn.replies)
        if len(built.turn.outbox) > outgoing:
            await guard_outgoing(scope.context, built.turn, played)
        played.output = (
            await without_blocked(scope.context, output) if isinstance(built.typed, actions.MessageSearch) else output
        )
    except StepFailed as failure:
        played.error, played.output = failure.detail, failure.output
        if not step.continue_on_error:
            raise
        scope.failed_steps.add(step.id or "")
        return {"error": failure.detail} | (failure.output or {})
    finally:
        played.seconds = round(perf_counter() - start, 6)
    return played.output


async def play_steps(context: TurnContext, world: World, turn: Turn, tool: Tool, call: ToolCall) -> Json:
    """Return the tool's result, or raise StepFailed. A step that cannot be built is also the agent's own error."""
    scope = TemplateScope(context, call.args)
    output, building = None, None
    try:
        for building in tool.steps:
            output = await _play_step(world, build_step(tool, building, scope, turn), call)
            if building.id:
                scope.steps[building.id] = output
        building = None
        return render(tool.result, scope) if tool.has_result else output
    except TemplateError as error:
        what = step_name(tool, building) if building else f"result of the tool `{tool.name}`"
        turn.errors.append(f"The {what} could not be built: {error.detail}")
        raise StepFailed(turn.errors[-1]) from None
