"""Carries out the actions that change only the current conversation. They are the same in every World."""

from collections.abc import Callable

from greenroom.core.jsons import Json
from greenroom.core.transcript import Option, Outgoing, Reply
from greenroom.document.agent import actions
from greenroom.document.checks.implicit import is_blank
from greenroom.runtime.steps import BuiltStep
from greenroom.runtime.turn_context import placeholder


def options_of(menu: actions.Menu) -> list[Option]:
    return [Option(option.id, option.label) for option in menu.options]


def token_output(step: BuiltStep) -> Json:
    return {"token": placeholder("step-token"), "expires_in": step.input_as(actions.TokenRequest).seconds}


def _send(step: BuiltStep) -> Json:
    message = step.input_as(actions.Message)
    if is_blank(message.text):
        return {"sent": False}
    if step.played.to == "contact":
        step.turn.replies.append(Reply(message.text))
    else:
        step.turn.outbox.append(Outgoing(str(message.to), message.text))
    return {"sent": True}


def _send_menu(step: BuiltStep) -> Json:
    menu = step.input_as(actions.Menu)
    step.context.conversation.menu = options_of(menu)
    step.turn.replies.append(Reply(menu.text, options_of(menu)))
    return {"sent": True}


def _pause(step: BuiltStep) -> Json:
    step.context.conversation.paused = True
    return {"paused": True}


def _ignore(step: BuiltStep) -> Json:
    step.turn.lost = True
    return {"ignored": True}


def _end(step: BuiltStep) -> Json:
    step.context.conversation.ended = True
    return {"ended": True}


def _transfer(step: BuiltStep) -> Json:
    conversation = step.context.conversation
    conversation.transferred_to, conversation.paused = step.input_as(actions.Transfer).to, True
    return {"transferred_to": conversation.transferred_to}


def _get_contact(step: BuiltStep) -> Json:
    return step.context.conversation.contact.as_json()


def _update_contact(step: BuiltStep) -> Json:
    update = step.input_as(actions.ContactUpdate)
    step.context.conversation.contact.update(update.name, update.attributes)
    return _get_contact(step)


def _get_conversation(step: BuiltStep) -> Json:
    return step.context.conversation.as_json()


def _update_conversation(step: BuiltStep) -> Json:
    conversation = step.context.conversation
    conversation.attributes = conversation.attributes | step.input_as(actions.ConversationUpdate).attributes
    return _get_conversation(step)


_LOCAL_ACTIONS: dict[str, Callable[[BuiltStep], Json]] = {
    actions.SEND: _send,
    actions.MENU: _send_menu,
    actions.PAUSE: _pause,
    actions.IGNORE: _ignore,
    actions.END: _end,
    actions.TRANSFER: _transfer,
    actions.GET_CONTACT: _get_contact,
    actions.UPDATE_CONTACT: _update_contact,
    actions.GET_CONVERSATION: _get_conversation,
    actions.UPDATE_CONVERSATION: _update_conversation,
}


def is_local(step: BuiltStep) -> bool:
    """Whether the step concerns only this conversation and its contact, and leaves its channel and person alone."""
    conversation, typed = step.context.conversation, step.typed
    if isinstance(typed, actions.ConversationUpdate) and (
        typed.channel not in (None, conversation.channel) or typed.contact_id not in (None, conversation.contact_id)
    ):
        return False
    if isinstance(typed, actions.Get):
        own = conversation.contact if step.action in (actions.GET_CONTACT, actions.UPDATE_CONTACT) else conversation
        return typed.id in (None, own.id)
    return step.action in _LOCAL_ACTIONS


def perform_local(step: BuiltStep) -> Json:
    """Carry out a step that `is_local`, and return its output."""
    return _LOCAL_ACTIONS[step.action](step)
