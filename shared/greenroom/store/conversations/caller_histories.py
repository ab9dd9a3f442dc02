"""Queries for a history that a caller keeps, of which each stored turn holds only the part that was new.

A turn's `history_digest` names its history up to the user's last message. Its `earlier_digest` names the beginning that
it leaves out, which is the `history_digest` of an earlier turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from greenroom.core.jsons import JsonObject, loads
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault


@dataclass(frozen=True, slots=True)
class EarlierMessages:
    messages: list[JsonObject]
    is_whole: bool
    """False if the turns that held the oldest messages have expired or been erased."""


_STORED_DIGESTS = sa.text("""
    SELECT digest FROM unnest(CAST(:digests AS bytea[])) digest,
    LATERAL (SELECT FROM turns WHERE history_digest = digest LIMIT 1) found""")


async def stored_digests(sql: Sql, digests: Sequence[bytes]) -> set[bytes]:
    """Return those of the digests that some stored turn has."""
    return set(await sql.scalars(_STORED_DIGESTS, digests=digests))


_EARLIER_TURNS = sa.text("""
    WITH RECURSIVE chain AS (
        SELECT 0 AS depth, messages, earlier_digest FROM turns
        WHERE conversation_id = :conversation AND number = 1 AND earlier_digest IS NOT NULL
        UNION ALL
        SELECT depth + 1, earlier.messages, earlier.earlier_digest FROM chain,
        LATERAL (SELECT * FROM turns WHERE history_digest = chain.earlier_digest LIMIT 1) earlier
    )
    SELECT messages, earlier_digest FROM chain ORDER BY depth DESC""")


async def earlier_messages(sql: Sql, vault: Vault, conversation: int) -> EarlierMessages:
    """Return the messages that a conversation's first turn leaves out. They belong before its first user message."""
    rows = await sql.all(_EARLIER_TURNS, conversation=conversation)
    earlier: list[JsonObject] = []
    for row in rows[:-1]:
        messages = loads(vault.open(row["messages"]))
        asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
        earlier += messages[asked[0] : asked[-1]]
    return EarlierMessages(earlier, is_whole=not rows or rows[0]["earlier_digest"] is None)
