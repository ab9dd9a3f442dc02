"""Searches the contacts and messages in memory: all of them in a test, and in production those not yet stored."""

from collections.abc import Iterable, Iterator

from greenroom.core.json_values import json_equal
from greenroom.core.jsons import JsonObject
from greenroom.core.transcript import Turn
from greenroom.document.agent.actions import ContactSearch
from greenroom.runtime.conversation import Contact


def _mentions(query: str, *texts: str | None) -> bool:
    return any(query.lower() in text.lower() for text in texts if text is not None)


def contact_fits(contact: Contact, search: ContactSearch) -> bool:
    return _mentions(search.query, contact.id, contact.name) and all(
        key in contact.attributes and json_equal(contact.attributes[key], value)
        for key, value in search.attributes.items()
    )


def said_in(turns: Iterable[Turn]) -> Iterator[tuple[str, str]]:
    """Yield the role and text of each message in the turns."""
    for turn in turns:
        yield from [("user", turn.user)] if turn.user and not turn.blocked else ()
        yield from (("agent", reply.text) for reply in turn.replies)


def found_message(conversation_id: str, role: str, text: str) -> JsonObject:
    return {"conversation_id": conversation_id, "role": role, "text": text}


def messages_mentioning(query: str, conversation_id: str, said: Iterable[tuple[str, str]]) -> list[JsonObject]:
    """Return the messages that hold the query, newest first."""
    return [found_message(conversation_id, role, text) for role, text in said if _mentions(query, text)][::-1]
