"""Production's contacts, conversations and turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from greenroom.core.jsons import Json, JsonObject, dumps, loads
from greenroom.core.transcript import Option, Turn
from greenroom.core.usage import Usage
from greenroom.runtime.conversation import Contact, Conversation, PendingCall
from greenroom.store import lanes
from greenroom.store.database import Sql, new_id, storable
from greenroom.store.runs import USAGE


def _storable_json(value: Json) -> Json:
    if isinstance(value, dict):
        return {storable(key): _storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value


async def open_conversation(
    sql: Sql, company: int, agent: int, contact_id: str, channel: str
) -> tuple[Conversation, int]:
    """The contact's open conversation on this channel and its number of turns, or else a new one, not yet stored."""
    row = await sql.fetchrow(
        """SELECT p.name, p.attributes, c.public_id, c.state, c.paused, c.turn_count,
                  ARRAY(SELECT messages FROM turns WHERE conversation_id = c.id ORDER BY number) AS messages
           FROM contacts p
           LEFT JOIN conversations c ON c.agent_id = $2 AND c.contact_id = p.id AND c.channel = $4 AND NOT c.ended
           WHERE p.company_id = $1 AND p.id = $3""",
        *(company, agent, contact_id, channel),
    )
    contact = Contact(contact_id, row["name"], row["attributes"]) if row else Contact(contact_id)
    if row is None or row["public_id"] is None:
        return Conversation(new_id("conversation"), contact, channel), 0
    state = loads(row["state"])
    conversation = Conversation(
        row["public_id"],
        contact,
        channel,
        attributes=state["attributes"],
        messages=[message for part in row["messages"] for message in loads(part)],
        menu=[Option(**option) for option in state["menu"]],
        pending=[PendingCall(**call) for call in state["pending"]],
        paused=row["paused"],
        transferred_to=state["transferred_to"] if row["paused"] else None,
    )
    return conversation, row["turn_count"]


@dataclass(frozen=True, slots=True)
class NewTurn:
    conversation: Conversation
    turn: Turn
    content_hash: str
    release: int | None
    messages: Sequence[JsonObject]
    record: bytes
    usage: Usage
    changed_name: str | None
    changed_attributes: JsonObject
    """Only what this turn changed, since another agent may be talking to the same contact."""


async def add_turn(sql: Sql, company: int, ticket: lanes.Ticket, new: NewTurn) -> int | None:
    """Store the turn and leave the lane, in one statement.

    Returns how many tickets still wait. None, with nothing stored, if this ticket had lost the lane.
    """
    conversation, turn, usage = new.conversation, new.turn, new.usage
    state = {key: getattr(conversation, key) for key in ("attributes", "menu", "pending", "transferred_to")}
    waiting: int | None = await sql.fetchval(
        f"""WITH held AS ({lanes.LEAVE} AND tickets[1] = $3 RETURNING cardinality(tickets) AS waiting), contact AS (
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
        *(_storable_json(new.changed_name), _storable_json(new.changed_attributes)),
        *(conversation.id, conversation.channel, dumps(state), conversation.paused, conversation.ended, turn.number),
        *(new.content_hash, new.release, dumps(new.messages), new.record),
        *(_storable_json(turn.user), [storable(reply.text) for reply in turn.replies]),
        *(usage.tokens, usage.input_tokens, usage.output_tokens, usage.cost, usage.estimated),
    )
    return waiting
