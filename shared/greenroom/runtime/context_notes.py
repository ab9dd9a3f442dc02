"""Decides which messages have a note of the time and the contact, and writes the notes into a request."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from greenroom.core.jsons import JsonObject, dumps
from greenroom.core.messages import Message, SystemMessage, ToolMessage, UserMessage
from greenroom.core.notes import ABOUT_NOTES, Note, count_note_tags, without_note_tags
from greenroom.document.agent.agent import Agent
from greenroom.runtime.turn_context import TurnContext

_STALE_AFTER = timedelta(minutes=1)
"""How long a caller's tool may take before its result is given the time again."""


def uses_notes(agent: Agent) -> bool:
    # A remote's code reads the last message as the contact's own words, so nothing may be added to it.
    return agent.context and agent.remote is None


def system_messages(context: TurnContext) -> list[Message]:
    """Return the system message, as a list of one or none."""
    parts = [prompt := context.written_prompt()]
    if uses_notes(context.agent):
        # The author may mention the tag, but a value that is filled in, such as the contact's name, may not add one.
        if (tags := count_note_tags(prompt)) and tags > count_note_tags(context.agent.system_prompt):
            prompt = without_note_tags(prompt)
        parts = [prompt, ABOUT_NOTES]
    elif context.agent.context:
        parts.append(Note(context.now().isoformat(timespec="seconds"), context.conversation.contact.as_json()).lines)
    return [SystemMessage(text)] if (text := "\n\n".join(filter(None, parts))) else []


def _last_note(messages: Sequence[Message]) -> Note | None:
    for message in reversed(messages):
        if message.note:
            return message.note
    return None


def _last_contact(messages: Sequence[Message]) -> JsonObject | None:
    for message in reversed(messages):
        if message.note and message.note.contact is not None:
            return message.note.contact
    return None


def add_note(context: TurnContext) -> None:
    """Give the time, and the contact if it has changed, to the message that the model is about to answer."""
    if not uses_notes(context.agent) or not (history := context.history):
        return
    now, contact = context.now(), context.conversation.contact.as_json()
    is_known = (known := _last_contact(history)) is not None and dumps(contact) == dumps(known)
    position = len(history) - 1
    if not isinstance(history[position], UserMessage):
        if (last := _last_note(history)) is None:
            # A test or a caller gave this history. The note goes where it would be had the turn been played here.
            position = max((n for n, each in enumerate(history) if isinstance(each, UserMessage)), default=position)
        elif is_known and last.time and abs(now - datetime.fromisoformat(last.time)) < _STALE_AFTER:
            return
    context.set_note(position, Note(now.isoformat(timespec="seconds"), None if is_known else contact))


def with_notes_written(kept: Sequence[Message], left_out: Sequence[Message]) -> list[Message]:
    """Return the `kept` messages with each note at the start of its text, and nothing else that looks like one.

    If the contact's details were in the older messages that are `left_out`, the first message repeats them.
    """
    messages = list(kept)
    if left_out and isinstance(first := messages[0], UserMessage):
        contact = _last_contact([*left_out, first])
        if contact is not None:
            messages[0] = UserMessage(first.text, Note(first.note.time if first.note else None, contact))
    return [message.with_note_written or _write_note(message) for message in messages]


def _write_note(message: Message) -> Message:
    text = without_note_tags(message.text)
    if message.note is None:
        return message if text is message.text else replace(message, text=text)
    if isinstance(message, UserMessage):
        message.with_note_written = UserMessage(message.note.block + text)
    else:
        message.with_note_written = ToolMessage(message.call_id, message.note.block + text)
    return message.with_note_written
