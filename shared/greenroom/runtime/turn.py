"""The turn loop: the one way in which an agent answers, in a test and in production alike."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from time import perf_counter

from greenroom.core import limits
from greenroom.core.errors import CouldNotRun, did_you_mean
from greenroom.core.jsons import Json, JsonObject, as_text, loads
from greenroom.core.paths import deeper_than
from greenroom.core.redaction import without_sensitive
from greenroom.core.transcript import ModelCall, RemoteTurn, Reply, Retrieved, ToolCall, Turn
from greenroom.document.agent.agent import Agent
from greenroom.document.base.templates import render_text
from greenroom.document.checks.implicit import is_blank
from greenroom.runtime.conversation import PendingCall, agent_message, call_entry, result_message
from greenroom.runtime.guardrails import admit, guard_replies, masked_for_provider
from greenroom.runtime.model import Completion, ModelRequest
from greenroom.runtime.output import object_in
from greenroom.runtime.remote import ask_remote, take_report
from greenroom.runtime.steps import play_steps
from greenroom.runtime.turn_context import TemplateScope, TurnContext
from greenroom.runtime.world import StepFailed

_CUT_OFF = {
    "length": "The model's answer was cut off at its token limit.",
    "content_filter": "The model's answer was cut off by the provider's content filter.",
}
_CALLS_AT_A_STRETCH = 20
"""A mocked call waits for nothing, so a long list of them would hold up every other trial."""


def new_turn(agent: Agent, number: int, user: str | None) -> Turn:
    return (RemoteTurn if agent.remote else Turn)(number, user)


def greet(context: TurnContext) -> Reply | None:
    """Open a new conversation with the agent's `first_message`, if it has one."""
    if context.agent.first_message is None:
        return None
    text = render_text(context.agent.first_message, TemplateScope(context))
    context.add(agent_message(text))
    return Reply(text)


async def take_turn(context: TurnContext, turn: Turn, results: Mapping[str, Json] | None = None) -> None:
    """Answer `turn.user`, or go on with the `results` of the caller's tools, and write what happens into `turn`.

    Whatever is raised, `turn` holds all that happened until then, but no reply that the guardrails have not passed.
    """
    conversation = context.conversation
    for call in conversation.pending:
        unanswered = {"error": "The contact wrote again before this tool gave a result."}
        context.add(result_message(call.id, (results or {}).get(call.id, unanswered)))
        if results and call.id in results:
            _note_passages(context, turn, call.name, results[call.id])
    conversation.pending = []
    guardrails, before = context.agent.guardrails, len(conversation.messages)
    try:
        if not guardrails.input or await admit(context, turn):
            if turn.user is not None:
                context.add({"role": "user", "content": turn.user}, screened=True)
            if not conversation.paused:
                await _answer(context, turn)
    except BaseException:
        if guardrails.output:
            turn.replies.clear()
        raise
    else:
        await guard_replies(context, turn, conversation.messages[before:])
    finally:
        turn.paused, turn.ended = conversation.paused, conversation.ended
        turn.transferred_to = conversation.transferred_to


async def _answer(context: TurnContext, turn: Turn) -> None:
    allowed = context.agent.limits
    system, seconds = context.system_prompt(), allowed.turn_seconds
    for rounds in range(allowed.tool_rounds + 1):
        completion = await _ask(context, turn, system, seconds)
        seconds -= completion.seconds
        text = "" if is_blank(completion.text) else completion.text
        if text and context.agent.output is None:
            turn.replies.append(Reply(text))
        if completion.finish != "stop":
            turn.errors.append(_CUT_OFF[completion.finish])
        elif context.agent.output and not completion.calls:
            text = _take_output(context, turn, text)
        calls, entries = _read_calls(context, completion)
        for call in calls:
            call.after_replies = len(turn.replies)
        turn.tool_calls += calls
        if calls and rounds == allowed.tool_rounds:
            turn.errors.append(f"The agent was still calling tools after {rounds} rounds (`limits.tool_rounds`).")
            calls, entries = [], []
        if text or calls:
            context.add(agent_message(text, entries, completion.echo))
        if not calls:
            return
        seconds -= await _run_calls(context, turn, calls, seconds)
        if context.conversation.pending or any(call.name == context.stops_at for call in calls):
            return


def _take_output(context: TurnContext, turn: Turn, text: str) -> str:
    """Deliver the final answer if it fits the schema. Returns it as the history keeps it."""
    conversation, schema = context.conversation, context.agent.output
    assert schema
    replied_by_step = any(step.to == "contact" for call in turn.tool_calls for step in call.steps)
    if not text and (replied_by_step or turn.lost or conversation.paused or conversation.ended):
        return text
    if (value := object_in(text)) is None:
        turn.errors.append("The answer is not a JSON object, which `output_schema` requires.")
    elif objections := schema.objections(value):
        turn.errors.append(f"The answer does not fit `output_schema`: {objections}.")
    else:
        turn.output, text = value, as_text(value)
        turn.replies.append(Reply(text))
    return text


def _note_passages(context: TurnContext, turn: Turn, name: str, result: Json) -> bool:
    if (tool := context.agent.toolbox.get(name)) and tool.retrieval:
        context.trace.retrieved.append(Retrieved(turn.number, name, without_sensitive(result)))
        return True
    return False


async def _ask(context: TurnContext, turn: Turn, system: str, seconds: float) -> Completion:
    history, trace = context.conversation.messages, context.trace
    opening = [{"role": "system", "content": system}] if system else []
    masks, sent = await masked_for_provider(context, [*opening, *history])
    if masks:
        opening = sent[: len(opening)]
        system = opening[0]["content"] if opening else system
        trace.messages[len(trace.messages) - len(history) :] = sent[len(opening) :]
    if not trace.messages or trace.messages[0]["role"] != "system":
        trace.messages[:0] = [] if trace.calls else opening
    if seconds <= 0:
        raise _out_of_time(context.agent)
    request = ModelRequest(sent, context.agent.offered_tools, seconds, context.agent.output_schema)
    if isinstance(turn, RemoteTurn):
        completion = await ask_remote(context, turn, request, masks)
    else:
        completion = await context.model.complete(request)
    end = len(trace.messages)
    traced = [message for message in trace.messages[:1] if message["role"] == "system"]
    own_system = None if opening == traced else system
    seconds_taken = round(completion.seconds, 6)
    trace.calls.append(
        ModelCall(turn.number, end - len(history), end, own_system, completion.finish, completion.usage, seconds_taken)
    )
    if completion.report and isinstance(turn, RemoteTurn):
        await take_report(context, turn, completion.report, masks)
    if len(completion.calls) > limits.TOOL_CALLS:
        raise CouldNotRun("limit", f"One answer from a model can have at most {limits.TOOL_CALLS:,} tool calls.")
    if masks:
        calls = [replace(call, arguments=masks.restore_json(call.arguments)) for call in completion.calls]
        structured = object_in(completion.text) if context.agent.output else None
        text = as_text(masks.restore(completion.text if structured is None else structured))
        return replace(completion, text=text, calls=calls)
    return completion


def _out_of_time(agent: Agent) -> CouldNotRun:
    return CouldNotRun("timeout", f"The turn took over {agent.limits.turn_seconds:g} s (`limits.turn_seconds`).")


def _arguments(text: str) -> JsonObject | None:
    try:
        value = loads(text) if text.strip() else None
    except ValueError:
        return None
    if value is None:
        return {}
    return value if isinstance(value, dict) and not deeper_than(value, limits.NESTING) else None


def _read_calls(context: TurnContext, completion: Completion) -> tuple[list[ToolCall], list[JsonObject]]:
    """The calls for the transcript, and as they go back to the model: each with an id of its own and valid JSON."""
    calls, entries, ids = [], [], set()
    for position, requested in enumerate(completion.calls):
        fresh = requested.id.strip() and requested.id not in ids
        ids.add(call_id := requested.id if fresh else context.conversation.new_call_id(position))
        args = _arguments(requested.arguments)
        calls.append(ToolCall(call_id, requested.name, requested.arguments if args is None else args))
        entries.append(
            call_entry(call_id, requested.name, requested.arguments if args else "{}", requested.echo.items())
        )
    return calls, entries


async def _run_calls(context: TurnContext, turn: Turn, calls: list[ToolCall], seconds: float) -> float:
    """Run the calls in the order asked for. Returns the seconds that they took."""
    start, done = perf_counter(), 0
    try:
        async with asyncio.timeout(seconds):
            for call in calls:
                await _run_call(context, turn, call)
                done += 1
                if done % _CALLS_AT_A_STRETCH == 0 and done < len(calls):
                    await asyncio.sleep(0)
    except TimeoutError:
        # Providers refuse a history in which a call has no result.
        for call in calls[done:]:
            call.error = "The turn ran out of time before this tool gave a result."
            context.add(result_message(call.id, {"error": call.error}))
        raise _out_of_time(context.agent) from None
    return perf_counter() - start


def _objection(agent: Agent, call: ToolCall) -> str | None:
    if call.name not in agent.toolbox:
        return f"There is no tool named `{call.name}`.{did_you_mean(call.name, agent.toolbox)}"
    if not isinstance(call.args, dict):
        return "The arguments are not a complete JSON object. Call the tool again."
    objections = agent.toolbox[call.name].arguments.objections(call.args)
    return objections and f"The arguments do not fit the tool's schema: {objections}"


async def _run_call(context: TurnContext, turn: Turn, call: ToolCall) -> None:
    call.after_replies = len(turn.replies)
    try:
        if objection := _objection(context.agent, call):
            raise StepFailed(objection)
        call.accepted = True
        if call.name == context.stops_at:
            return
        tool = context.agent.toolbox[call.name]
        answer = await context.world.answer_tool(tool, call)
        if answer and answer.deferred:
            context.conversation.pending.append(PendingCall(call.id, call.name, call.args))
            return
        call.result = answer.result if answer else await play_steps(context, turn, tool, call)
        call.retrieval = _note_passages(context, turn, call.name, call.result)
    except StepFailed as failure:
        call.error = failure.detail
        told = {key: value for key, value in (failure.output or {}).items() if key != "headers"}
        call.result = {"error": failure.detail} | told
    context.add(result_message(call.id, call.result))
