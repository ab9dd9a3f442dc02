"""A production message: the same turn loop as a test, over the real world."""

from dataclasses import dataclass
from typing import Annotated, NoReturn, Self

from pydantic import BeforeValidator, Field, model_validator

from greenroom.core.errors import BadInput, CouldNotRun, Fault, did_you_mean
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.paths import same
from greenroom.core.redaction import Redactor
from greenroom.core.transcript import Outgoing, Reply, Turn
from greenroom.core.usage import Usage
from greenroom.document.base import Label, Strict, Text
from greenroom.document.templates import TemplateError
from greenroom.live.keyring import Keyring
from greenroom.live.outside import RealOutside
from greenroom.live.world import Live
from greenroom.operations.access import Caller, needs
from greenroom.operations.agents import draft_of, find
from greenroom.operations.lanes import Lane, in_order, lane_lost
from greenroom.runtime.conversation import Contact, Conversation, PendingCall
from greenroom.runtime.scene import Scene
from greenroom.runtime.turn import greet, take_turn
from greenroom.store import companies, conversations
from greenroom.store.agents import StoredAgent


class MessageContact(Strict):
    id: Annotated[Label, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
    name: str | None = None
    attributes: JsonObject = Field(default_factory=dict)
    """Merged into those already stored."""


class ToolResult(Strict):
    id: str
    result: Json


class MessageRequest(Strict):
    contact: MessageContact
    channel: Label = "api"
    text: Text | None = None
    tap: Text | None = None
    """The id or label of an option of the last menu."""
    tool_results: list[ToolResult] | None = Field(None, min_length=1)
    """One for each of the `tool_calls` in the last answer."""
    variables: JsonObject = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_move(self) -> Self:
        if [self.text, self.tap, self.tool_results].count(None) != 2:
            raise ValueError("A message has exactly one of `text`, `tap` and `tool_results`")
        return self


@dataclass(frozen=True)
class MessageAnswer:
    conversation_id: str
    release: int | None
    """The number of the release that answered. None while the draft does."""
    content_hash: str
    replies: list[Reply]
    outbox: list[Outgoing]
    tool_calls: list[PendingCall]
    """For the caller to run, and answer with `tool_results`."""
    paused: bool
    lost: bool
    ended: bool
    transferred_to: str | None
    errors: list[str]
    """The agent's own faults in this turn: what `no_error` would fail in a test."""
    usage: Usage


def _refuse(pointer: str, message: str, code: str = "invalid_request") -> NoReturn:
    raise BadInput(code, [Fault(pointer, message)])


def _user_text(conversation: Conversation, request: MessageRequest) -> str | None:
    if request.tap is None:
        return request.text
    if (option := conversation.option(request.tap)) is None:
        hint = did_you_mean(request.tap, (option.id for option in conversation.menu))
        _refuse("/tap", f"The last menu has no such option.{hint}" if conversation.menu else "No menu has been sent.")
    return option.label


def _results(conversation: Conversation, request: MessageRequest) -> dict[str, Json] | None:
    if request.tool_results is None:
        return None
    waiting = [call.id for call in conversation.pending]
    if sorted(result.id for result in request.tool_results) != sorted(waiting):
        wanted = (
            f"Give one result for each of: {', '.join(waiting)}." if waiting else "No tool call is waiting for one."
        )
        _refuse("/tool_results", wanted)
    return {result.id: result.result for result in request.tool_results}


async def _scene(
    caller: Caller, agent: StoredAgent, conversation: Conversation, variables: JsonObject
) -> tuple[Scene, Redactor]:
    services = caller.services
    opened = await services.snapshots.open(services.db, agent.live or draft_of(agent))
    keyring = Keyring(await companies.all_secrets(services.db, caller.company), services.vault)
    redactor = keyring.redactor.knowing(opened.hidden_values)
    settings, defaults = opened.agent.model, opened.agent.variables_in()
    model = services.models.open(settings, keyring.for_model(settings), caller.company)
    world = Live(RealOutside(services.egress, keyring, redactor))
    return Scene(opened.agent, conversation, world, model, defaults.under(variables), defaults), redactor


async def _converse(caller: Caller, request: MessageRequest, lane: Lane, agent: StoredAgent) -> MessageAnswer:
    db = caller.services.db
    conversation, turns = await conversations.open_conversation(
        db, caller.company, agent.id, request.contact.id, request.channel
    )
    known, told = Contact(**vars(conversation.contact)), len(conversation.messages)
    conversation.contact.update(request.contact.name, request.contact.attributes)
    turn, results = Turn(turns + 1, _user_text(conversation, request)), _results(conversation, request)
    scene, redactor = await _scene(caller, agent, conversation, request.variables)
    failure = None
    try:
        if not turns and (greeting := greet(scene)):
            turn.replies.append(greeting)
        await take_turn(scene, turn, results)
    except TemplateError as error:
        _refuse("/variables", error.detail, "missing_variable")
    except CouldNotRun as error:
        # A copy, since calls that fail together may share one error and this one will hold a contact's replies.
        failure = CouldNotRun(error.cause, redactor.text(error.detail))
        # With nothing done yet, the message leaves no trace and can simply be sent again.
        if not turn.tool_calls:
            raise failure from None
    answer = MessageAnswer(
        conversation.id,
        agent.live_release_number,
        str(agent.live_hash or agent.draft_hash),
        turn.replies,
        turn.outbox,
        conversation.pending,
        *(turn.paused, turn.lost, turn.ended, turn.transferred_to),
        turn.errors,
        scene.usage,
    )
    contact = conversation.contact
    new = conversations.NewTurn(
        conversation,
        turn,
        answer.content_hash,
        answer.release,
        messages=redactor.value(conversation.messages[told:]),
        record=redactor.concealing([turn]).stored({"turn": turn, "calls": scene.trace.calls}),
        usage=answer.usage,
        changed_name=contact.name if contact.name != known.name else None,
        changed_attributes={
            key: value
            for key, value in contact.attributes.items()
            if key not in known.attributes or not same(value, known.attributes[key])
        },
    )
    lane.left_behind = await conversations.add_turn(db, caller.company, lane.ticket, new)
    if lane.left_behind is None:
        raise lane_lost()
    if failure:
        failure.facts["partial"] = answer
        raise failure
    return answer


@needs("chat")
async def send_message(caller: Caller, name: str, request: MessageRequest) -> MessageAnswer:
    """The live release answers, or the draft until there is one."""
    services = caller.services
    agent = await find(caller, services.db, name)
    async with in_order(services, agent.id, request.contact.id) as lane:
        if lane.waited:
            agent = await find(caller, services.db, name)
        return await _converse(caller, request, lane, agent)
