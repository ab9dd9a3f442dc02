"""Stored conversations as people read them, and their expiry."""

from dataclasses import dataclass
from datetime import datetime

from greenroom.core.errors import NotFound
from greenroom.core.jsons import JsonObject, loads
from greenroom.core.usage import Usage
from greenroom.store.base.database import Row, Sql
from greenroom.store.base.vault import Vault
from greenroom.store.companies.settings import CONVERSATION_DAYS
from greenroom.store.runs.runs import USAGE

_SWEPT_AT_ONCE = 200


@dataclass(frozen=True)
class ConversationSummary:
    id: str
    agent: str
    contact_id: str
    channel: str
    attributes: JsonObject
    paused: bool
    ended: bool
    transferred_to: str | None
    turn_count: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class StoredConversation:
    id: int
    agent: int
    summary: ConversationSummary


@dataclass(frozen=True, slots=True)
class Filters:
    agent: str | None = None
    contact: str | None = None
    channel: str | None = None
    paused: bool | None = None


@dataclass(frozen=True, slots=True)
class StoredTurn:
    number: int
    created_at: datetime
    content_hash: str
    release: int | None
    record: JsonObject
    """`turn`, its `trace`, the model's `calls`, and the `contact` and `variables` that the turn began with."""
    usage: Usage


_CONVERSATIONS = """
    SELECT c.id, c.agent_id, c.public_id, a.name, c.contact_id, c.channel, c.state, c.paused, c.ended, c.turn_count,
           c.created_at, c.updated_at
    FROM conversations c JOIN agents a ON a.id = c.agent_id WHERE c.company_id = $1"""


def _conversation(row: Row) -> StoredConversation:
    state = loads(row["state"])
    summary = ConversationSummary(
        *(row["public_id"], row["name"], row["contact_id"], row["channel"], state["attributes"]),
        *(row["paused"], row["ended"], state["transferred_to"] if row["paused"] else None),
        *(row["turn_count"], row["created_at"], row["updated_at"]),
    )
    return StoredConversation(row["id"], row["agent_id"], summary)


async def find_conversation(sql: Sql, company: int, public_id: str) -> StoredConversation | None:
    row = await sql.fetchrow(f"{_CONVERSATIONS} AND c.public_id = $2", company, public_id)
    return _conversation(row) if row else None


async def list_conversations(
    sql: Sql, company: int, filters: Filters, before: int, limit: int
) -> list[StoredConversation]:
    columns = {"a.name": filters.agent, "c.contact_id": filters.contact, "c.channel": filters.channel}
    given = {column: value for column, value in {**columns, "c.paused": filters.paused}.items() if value is not None}
    conditions = "".join(f" AND {column} = ${number}" for number, column in enumerate(given, 4))
    query = f"{_CONVERSATIONS} AND c.id < $2{conditions} ORDER BY c.id DESC LIMIT $3"
    return [_conversation(row) for row in await sql.fetch(query, company, before, limit, *given.values())]


async def list_turns(sql: Sql, conversation: int, after: int, limit: int) -> list[StoredTurn]:
    rows = await sql.fetch(
        f"""SELECT number, created_at, content_hash, release, record, {USAGE} FROM turns
            WHERE conversation_id = $1 AND number > $2::bigint ORDER BY number LIMIT $3""",
        *(conversation, after, limit),
    )
    return [StoredTurn(row[0], row[1], row[2], row[3], loads(row[4]), Usage(*row[5:])) for row in rows]


async def sweep(sql: Sql) -> None:
    """Delete the conversations that have been silent for their company's `conversation_days`, a batch at a time."""
    after: int | None = 0
    while after is not None:
        after = await sql.fetchval(
            """WITH expired AS (
                   SELECT c.id FROM conversations c LEFT JOIN company_settings s USING (company_id)
                   WHERE c.id > $1
                     AND c.updated_at < now() - interval '1 day' * coalesce((changed->'conversation_days')::int, $2)
                     AND NOT EXISTS (SELECT FROM lanes l WHERE l.agent_id = c.agent_id AND l.contact_id = c.contact_id
                                                           AND l.tickets <> '{}')
                   ORDER BY c.id LIMIT $3 FOR UPDATE OF c SKIP LOCKED
               ), deleted AS (DELETE FROM conversations WHERE id IN (SELECT id FROM expired))
               SELECT max(id) FROM expired""",
            *(after, CONVERSATION_DAYS, _SWEPT_AT_ONCE),
        )


async def messages_by_turn(sql: Sql, vault: Vault, conversation: int) -> dict[int, list[JsonObject]]:
    """What each turn added to the model's history. Nothing in it is hidden yet."""
    rows = await sql.fetch("SELECT number, messages FROM turns WHERE conversation_id = $1", conversation)
    return {number: loads(vault.open(sealed)) for number, sealed in rows}


async def origin_of_trial(sql: Sql, trial: int) -> tuple[int, int]:
    """The snapshot whose agent played the trial, and the test's place in the run's suite."""
    if row := await sql.fetchrow("SELECT arm, test_number FROM trials WHERE id = $1", trial):
        return row[0], row[1]
    raise NotFound("The trial has been deleted.")
