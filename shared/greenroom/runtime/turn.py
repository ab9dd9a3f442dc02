"""The turn loop, through which an agent answers in a test and in production alike."""

from collections.abc import Awaitable, Mapping
from dataclasses import replace

from greenroom.core import limits
from greenroom.core.concurrency import yield_to_other_trials
from greenroom.core.errors import CouldNotRun
from greenroom.core.jsons import Json, as_text
from greenroom.core.messages import AssistantMessage, EchoOrigin, Message, ToolMessage, UserMessage, to_wire
from greenroom.core.notes import without_repeated_notes
from greenroom.core.transcript import ModelCall, RemoteTurn, Reply, ToolCall, Turn
from greenroom.document.agent.agent import Agent
from greenroom.document.base.templates import render_text
from greenroom.document.checks.implicit import BLOCKED_BY_PROVIDER, is_blank
from greenroom.runtime.context_notes import add_note, system_messages, uses_notes, with_notes_written
from greenroom.runtime.echoes import EchoFilter
from greenroom.runtime.guardrails import guard_input, guard_replies, masked_for_provider
from greenroom.runtime.masks import Masks
from greenroom.runtime.model import Completion, ModelRequest, OverWindow, TooLong
from greenroom.runtime.output import object_in
from greenroom.runtime.remote import ask_remote, take_report
from greenroom.runtime.stream_filters import ReplyFilter
from greenroom.runtime.tool_calls import note_passages, out_of_time, read_calls, run_calls
from greenroom.runtime.turn_context import TemplateScope, TurnContext
from greenroom.runtime.window import Window, size_of
from greenroom.runtime.world import World

_CUT_OFF = {
    "length": "The model's answer was cut off at its token limit.",
    "content_filter": "The model's answer was cut off by the provider's content filter.",
}


def new_turn(agent: Agent, number: int, user: str | None) -> Turn:
    return (RemoteTurn if agent.remote else Turn)(number, user)


def greet(context: TurnContext) -> Reply | None:
    """Open a new conversation with the agent's `first_message`, if it has one."""
    if context.agent.first_message is None:
        return None
    text = render_text(context.agent.first_message, TemplateScope(context))
    context.add(AssistantMessage(text))
    return Reply(text)


async def take_turn(context: TurnContext, world: World, turn: Turn, results: Mapping[str, Json] | None = None) -> None:
    """Answer `turn.user`, or go on with the `results` of the caller's tools, and write what happens into `turn`.

    Whatever is raised, `turn` holds all that happened until then, but no reply that the guardrails have not passed.
    """
    conversation = context.conversation
    for call in conversation.pending:
        unanswered = {"error": "The contact wrote again before this tool gave a result."}
        context.add(ToolMessage.from_result(call.id, (results or {}).get(call.id, unanswered)))
        if results and call.id in results:
            note_passages(context, turn, call.name, results[call.id])
    conversation.pending = []
    guardrails, before = context.agent.guardrails, len(context.history)
    try:
        if not guardrails.input or await guard_input(context, turn):
            if turn.user is not None:
                context.add(UserMessage(turn.user), screened=True)
            if not conversation.paused:
                await _answer(context, world, turn)
    except BaseException:
        if guardrails.output:
            context.held_replies, turn.replies = turn.replies, []
        raise
    else:
        await guard_replies(context, turn, first_new_message=before)
    finally:
        turn.paused, turn.ended = conversation.paused, conversation.ended
        turn.transferred_to = conversation.transferred_to
        if context.stream and context.stream.has_begun:
            context.stream.send_finished(turn.replies)


async def _answer(context: TurnContext, world: World, turn: Turn) -> None:
    """Call the model and run its tools, round after round, until it gives a final answer."""
    allowed = context.agent.limits
    opening, seconds = system_messages(context), allowed.turn_seconds
    add_note(context)
    window = Window()
    for rounds in range(allowed.tool_rounds + 1):
        await yield_to_other_trials()
        completion, origin = await _ask(context, world, turn, opening, window, seconds)
        seconds -= completion.seconds
        text = "" if is_blank(completion.text) else completion.text
        if text and context.agent.output is None:
            turn.replies.append(Reply(text))
            if context.stream:
                context.stream.send_finished(turn.replies)
        if completion.finish == "content_filter" and not (text or completion.calls or turn.replies):
            turn.errors.append(BLOCKED_BY_PROVIDER)
        elif completion.finish != "stop":
            turn.errors.append(_CUT_OFF[completion.finish])
        elif context.agent.output and not completion.calls:
            text = _take_output(context, turn, text)
        calls, parts = read_calls(context, completion)
        for call in calls:
            call.after_replies, call.round = len(turn.replies), rounds + 1
        turn.tool_calls += calls
        if calls and rounds == allowed.tool_rounds:
            turn.errors.append(f"The agent was still calling tools after {rounds} rounds (`limits.tool_rounds`).")
            calls, parts = [], []
        if text or calls:
            context.add(AssistantMessage(text, parts, completion.echo, origin))
        if not calls:
            return
        seconds -= await run_calls(context, world, turn, calls, seconds)
        if context.conversation.pending or any(call.name == context.stops_at for call in calls):
            return
        if context.after_callers_tools and any(_is_run_by_caller(context.agent, call) for call in calls):
            # In production their results come with another message, for which the prompt is filled in again.
            await context.after_callers_tools()
            opening = system_messages(context)
            add_note(context)


def _is_run_by_caller(agent: Agent, call: ToolCall) -> bool:
    return call.accepted and not agent.toolbox[call.name].steps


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


def _send(
    context: TurnContext, world: World, turn: Turn, request: ModelRequest, masks: Masks | None
) -> Awaitable[Completion]:
    if isinstance(turn, RemoteTurn):
        return ask_remote(context, world, turn, request, masks)
    if stream := context.stream:
        reply_filter = ReplyFilter(masks, stream.redactor, removes_notes=uses_notes(context.agent))
        request.on_text = lambda piece: stream.send_text(turn.replies, reply_filter.feed(piece))
    return context.model.complete(request)


async def _ask(
    context: TurnContext, world: World, turn: Turn, opening: list[Message], window: Window, seconds: float
) -> tuple[Completion, EchoOrigin | None]:
    """Call the model with as much of the history as fits, after `opening`, which is the system message if any.

    Returns its answer, and the origin of the answer's echo.
    """
    agent, trace = context.agent, context.trace
    tools, has_notes = agent.offered_tools, uses_notes(agent)
    # Masking comes first, so that no value is cut in half, and each keeps its placeholder when old turns are left out.
    masks, masked = await masked_for_provider(context, [*opening, *context.history])
    opening, history = masked[: len(opening)], masked[len(opening) :]
    opening_json = to_wire(opening)
    if not trace.calls and not trace.system_message:
        trace.messages[:0] = opening_json
    if masks:
        trace.messages[len(trace.messages) - len(history) :] = to_wire(history)
    if seconds <= 0:
        raise out_of_time(agent)
    while True:
        kept = window.fit(history)
        written = with_notes_written(kept, history[: len(history) - len(kept)]) if has_notes else kept
        echoes = EchoFilter(agent, [*opening, *written])
        trace.messages[len(trace.messages) - len(kept) :] = to_wire(echoes.messages[len(opening) :])
        request = ModelRequest(echoes.messages, tools, seconds, agent.output_schema, check_window=window.room is None)
        request.cache = context.caching.hints(agent, context.variables, request.messages)
        await yield_to_other_trials()
        try:
            completion = await _send(context, world, turn, request, masks)
            break
        except OverWindow as over:
            window.room = over.most_bytes - size_of([*opening, *tools])
        except TooLong:
            if not window.shrink(history, refused=kept):
                raise
    end = len(trace.messages)
    own_system = None if opening_json == trace.system_message else "".join(each.text for each in opening)
    seconds_taken = round(completion.seconds, 6)
    trace.calls.append(
        ModelCall(turn.number, end - len(kept), end, own_system, completion.finish, completion.usage, seconds_taken)
    )
    await yield_to_other_trials()
    if completion.report and isinstance(turn, RemoteTurn):
        await take_report(context, world, turn, completion.report, masks)
    if len(completion.calls) > limits.TOOL_CALLS:
        raise CouldNotRun("limit", f"One answer from a model can have at most {limits.TOOL_CALLS:,} tool calls.")
    if has_notes and (text := without_repeated_notes(completion.text)) != completion.text:
        completion = replace(completion, text=text)
    if masks:
        calls = [replace(call, arguments=masks.restore_json(call.arguments)) for call in completion.calls]
        structured = object_in(completion.text) if agent.output else None
        text = as_text(masks.restore(completion.text if structured is None else structured))
        completion = replace(completion, text=text, calls=calls)
    return completion, echoes.origin_of(completion)
