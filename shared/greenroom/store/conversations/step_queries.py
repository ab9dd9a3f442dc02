"""What steps read and change of a company's contacts and conversations."""

from collections.abc import Awaitable, Callable

import asyncpg

from greenroom.core.errors import Conflict
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.document.agent import actions
from greenroom.runtime.conversation import Contact, Conversation
from greenroom.runtime.searches import found_message
from greenroom.store.base.database import Row, Sql, storable
from greenroom.store.conversations.conversations import storable_json

Hold = Callable[[int, str], Awaitable[None]]
"""Takes the lane of an agent and a contact until the turn is stored. A Conflict if it cannot be had at once."""

_CONVERSATION = "c.public_id, c.contact_id, c.channel, c.state, c.paused"
_SAID = """turns t, unnest(array_prepend(t.user_text, t.agent_texts)) WITH ORDINALITY AS said (text, place)
           WHERE t.conversation_id = c.id AND said.text ~ $2"""


def _pattern(query: str) -> str:
    """The query as plain text in any letter case. ILIKE would fold only what the database's locale knows."""
    cases = (sorted(c for c in {each, each.lower(), each.upper()} if len(c) == 1) for each in storable(query))
    return "".join("[" + "".join(f"\\U{ord(c):08x}" for c in forms) + "]" for forms in cases)


def _only(column: str, value: str | None, arguments: list[object]) -> str:
    """A condition that is left out when unused, so that the query's one plan can use the column's index."""
    if value is None:
        return ""
    arguments.append(storable(value))
    return f"AND {column} = ${len(arguments)}"


def _conversation(row: Row) -> Conversation:
    attributes = loads(row["state"])["attributes"]
    return Conversation(row["public_id"], Contact(row["contact_id"]), row["channel"], attributes, paused=row["paused"])


async def agent_name(sql: Sql, agent: int) -> str | None:
    name: str | None = await sql.fetchval("SELECT name FROM agents WHERE id = $1", agent)
    return name


async def get_contact(sql: Sql, company: int, contact_id: str) -> Contact | None:
    query = "SELECT id, name, attributes FROM contacts WHERE company_id = $1 AND id = $2"
    row = await sql.fetchrow(query, company, storable(contact_id))
    return Contact(*row) if row else None


async def update_contact(sql: Sql, company: int, update: actions.ContactUpdate) -> Contact | None:
    row = await sql.fetchrow(
        """UPDATE contacts SET name = coalesce($3, name), attributes = attributes || $4
           WHERE company_id = $1 AND id = $2 RETURNING id, name, attributes""",
        *(company, *storable_json([update.id, update.name or None, update.attributes])),
    )
    return Contact(*row) if row else None


async def search_contacts(sql: Sql, company: int, search: actions.ContactSearch, but: str) -> list[Contact]:
    rows = await sql.fetch(
        """SELECT id, name, attributes FROM contacts
           WHERE company_id = $1 AND id <> $2 AND (id ~ $3 OR name ~ $3) AND attributes @> $4
             AND NOT EXISTS (SELECT FROM jsonb_each($4) wanted WHERE attributes -> wanted.key <> wanted.value)
           ORDER BY id LIMIT $5""",
        *(company, but, _pattern(search.query), storable_json(search.attributes), search.limit),
    )
    return [Contact(*row) for row in rows]


async def get_conversation(sql: Sql, company: int, conversation_id: str) -> Conversation | None:
    """Without its messages, as are the others that this module returns."""
    query = f"SELECT {_CONVERSATION} FROM conversations c WHERE company_id = $1 AND public_id = $2"
    row = await sql.fetchrow(query, company, storable(conversation_id))
    return _conversation(row) if row else None


async def search_conversations(sql: Sql, company: int, search: actions.ConversationSearch) -> list[Conversation]:
    arguments: list[object] = [company, _pattern(search.query), search.limit]
    query = f"""SELECT {_CONVERSATION} FROM conversations c
                WHERE c.company_id = $1 {_only("c.contact_id", search.contact_id, arguments)}
                  AND EXISTS (SELECT FROM {_SAID} OFFSET 0)
                ORDER BY c.id DESC LIMIT $3"""
    return [_conversation(row) for row in await sql.fetch(query, *arguments)]


async def search_messages(sql: Sql, company: int, search: actions.MessageSearch) -> list[JsonObject]:
    arguments: list[object] = [company, _pattern(search.query), search.limit]
    query = f"""SELECT c.public_id, CASE m.place WHEN 1 THEN 'user' ELSE 'agent' END, m.text
                FROM conversations c, LATERAL (
                    SELECT t.number, said.* FROM {_SAID} ORDER BY t.number DESC, said.place DESC LIMIT $3
                ) m
                WHERE c.company_id = $1 {_only("c.contact_id", search.contact_id, arguments)}
                  {_only("c.public_id", search.conversation_id, arguments)}
                ORDER BY c.id DESC, m.number DESC, m.place DESC LIMIT $3"""
    return [found_message(*row) for row in await sql.fetch(query, *arguments)]


async def store_early(sql: Sql, company: int, agent: str, conversation: Conversation, hold: Hold) -> None:
    """Give a row to a conversation that is still in its first turn, unless its contact was erased meanwhile."""
    agent_id = await sql.fetchval("SELECT id FROM agents WHERE company_id = $1 AND name = $2", company, agent)
    await hold(agent_id, conversation.contact.id)
    state = dumps({"attributes": {}, "menu": [], "pending": [], "transferred_to": None})
    await sql.execute(
        """WITH contact AS (
               INSERT INTO contacts (company_id, id, attributes) VALUES ($1, $2, '{}') ON CONFLICT DO NOTHING
           )
           INSERT INTO conversations (public_id, company_id, agent_id, contact_id, channel, state, paused, ended,
                                      turn_count)
           SELECT $3, $1, id, $2, $4, $5, false, false, 0 FROM agents WHERE id = $6
           ON CONFLICT DO NOTHING""",
        *(company, conversation.contact.id, conversation.id, conversation.channel, state, agent_id),
    )


async def update_conversation(
    sql: Sql, company: int, conversation_id: str, update: actions.ConversationUpdate, hold: Hold
) -> Conversation | None:
    """It writes inside the lanes of the old contact and the new. A new `contact_id` becomes a contact.

    A Conflict while another turn could write over the change, or if two open conversations would share a place.
    """
    channel, contact_id = storable_json([update.channel, update.contact_id])
    while True:
        query = "SELECT id, state, agent_id, contact_id FROM conversations WHERE company_id = $1 AND public_id = $2"
        if (stored := await sql.fetchrow(query, company, storable(conversation_id))) is None:
            return None
        for contact in {stored["contact_id"], contact_id} - {None}:
            await hold(stored["agent_id"], contact)
        state = loads(stored["state"])
        state["attributes"] |= update.attributes
        try:
            row = await sql.fetchrow(
                f"""WITH contact AS (
                        INSERT INTO contacts (company_id, id, attributes) SELECT $6, $5, '{{}}'
                        WHERE $5::text IS NOT NULL ON CONFLICT DO NOTHING
                    )
                    UPDATE conversations c SET state = $3, channel = coalesce($4, channel),
                                               contact_id = coalesce($5, contact_id), updated_at = now()
                    WHERE id = $1 AND state = $2 AND contact_id = $7 RETURNING {_CONVERSATION}""",
                *(stored["id"], stored["state"], dumps(state), channel, contact_id, company, stored["contact_id"]),
            )
        except asyncpg.UniqueViolationError:
            raise Conflict("taken", "That contact already has an open conversation on that channel.") from None
        if row:
            return _conversation(row)
