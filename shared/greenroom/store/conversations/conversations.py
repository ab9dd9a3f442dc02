"""A conversation as a message finds it, and the turn that the message adds."""

from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.core.jsons import Json, JsonObject, dumps, loads
from greenroom.core.transcript import Option
from greenroom.core.usage import Usage
from greenroom.runtime.conversation import Contact, Conversation, PendingCall
from greenroom.store.base.database import Sql, new_id, storable
from greenroom.store.base.vault import Vault
from greenroom.store.companies.settings import CHANGED, CompanySettings
from greenroom.store.conversations import contact_locks
from greenroom.store.runs.runs import USAGE


def storable_json(value: Json) -> Json:
    if isinstance(value, dict):
        return {storable(key): storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value


async def open_conversation(
    sql: Sql, vault: Vault, company: int, agent: int, contact_id: str, channel: str
) -> tuple[Conversation, int, CompanySettings]:
    """The contact's open conversation on this channel and its number of turns, or else a new one, not yet stored.

    The company's settings come with it, which saves each message a round trip.
    """
    row = await sql.fetchrow(
        f"""SELECT {CHANGED} AS settings, p.name, p.attributes, c.public_id, c.state, c.paused, c.turn_count,
                   ARRAY(SELECT messages FROM turns WHERE conversation_id = c.id ORDER BY number) AS history
            FROM (SELECT) one
            LEFT JOIN contacts p ON p.company_id = $1 AND p.id = $3
            LEFT JOIN conversations c ON c.agent_id = $2 AND c.contact_id = $3 AND c.channel = $4 AND NOT c.ended""",
        *(company, agent, contact_id, channel),
    )
    assert row
    contact, settings = Contact(contact_id, row["name"], row["attributes"] or {}), CompanySettings(**row["settings"])
    if row["public_id"] is None:
        return Conversation(new_id("conversation"), contact, channel), 0, settings
    state = loads(row["state"])
    conversation = Conversation(
        row["public_id"],
        contact,
        channel,
        attributes=state["attributes"],
        messages=[message for sealed in row["history"] for message in loads(vault.open(sealed))],
        menu=[Option(**option) for option in state["menu"]],
        pending=[PendingCall(**call) for call in state["pending"]],
        paused=row["paused"],
        transferred_to=state["transferred_to"] if row["paused"] else None,
    )
    return conversation, row["turn_count"], settings


@dataclass(frozen=True, slots=True)
class NewTurn:
    conversation: Conversation
    number: int
    content_hash: str
    release: int | None
    state: bytes
    messages: Sequence[JsonObject]
    record: bytes
    user_text: str | None
    agent_texts: Sequence[str]
    usage: Usage
    changed_name: str | None
    changed_attributes: JsonObject
    """Only what this turn changed, since another agent may be talking to the same contact."""


async def add_turn(sql: Sql, vault: Vault, company: int, ticket: contact_locks.Ticket, new: NewTurn) -> int | None:
    """Store the turn and leave the lane, in one statement.

    Returns how many tickets still wait. None, with nothing stored, if this ticket had lost the lane or the
    conversation has been deleted.
    """
    conversation, usage = new.conversation, new.usage
    waiting: int | None = await sql.fetchval(
        f"""WITH held AS (
                {contact_locks.LEAVE} AND tickets[1] = $3
                AND ($12 = 1 OR EXISTS (SELECT FROM conversations WHERE public_id = $7))
                RETURNING cardinality(tickets) AS waiting
            ), contact AS (
                INSERT INTO contacts AS p (company_id, id, name, attributes) SELECT $4, $2, $5, $6 FROM held
                ON CONFLICT (company_id, id) DO UPDATE SET name = coalesce($5, p.name), attributes = p.attributes || $6
                WHERE $5::text IS NOT NULL OR $6 <> '{{}}'::jsonb
            ), conversation AS (
                INSERT INTO conversations (public_id, company_id, agent_id, contact_id, channel, state, paused, ended,
                                           turn_count)
                SELECT $7, $4, $1, $2, $8, $9, $10, $11, $12 FROM held
                ON CONFLICT (public_id) DO UPDATE
                SET state = $9, paused = $10, ended = $11, turn_count = $12, updated_at = now()
                RETURNING id
            )
            INSERT INTO turns (conversation_id, number, content_hash, release, messages, record, user_text, agent_texts,
                               {USAGE})
            SELECT id, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23 FROM conversation
            RETURNING (SELECT waiting FROM held)""",
        *(ticket.agent, ticket.contact, ticket.number, company),
        *(storable_json(new.changed_name), storable_json(new.changed_attributes)),
        *(conversation.id, conversation.channel, new.state, conversation.paused, conversation.ended, new.number),
        *(new.content_hash, new.release, vault.seal(dumps(new.messages)), new.record),
        *(storable_json(new.user_text), [storable(text) for text in new.agent_texts]),
        *(usage.tokens, usage.input_tokens, usage.output_tokens, usage.cost, usage.estimated),
    )
    return waiting


async def unpause(sql: Sql, conversation: int) -> bool:
    """False if it was not paused. Call it with the lane held."""
    query = "UPDATE conversations SET paused = false, updated_at = now() WHERE id = $1 AND paused RETURNING true"
    return bool(await sql.fetchval(query, conversation))
