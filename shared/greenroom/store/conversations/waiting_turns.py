"""A stored turn that stopped at tools which the caller runs, read so that another request can go on with it."""

from dataclasses import dataclass

from greenroom.core.jsons import JsonObject, loads
from greenroom.runtime.conversation import PendingCall
from greenroom.store.base.database import Sql
from greenroom.store.base.vault import Vault


@dataclass(frozen=True, slots=True)
class WaitingTurn:
    contact_id: str
    attributes: JsonObject
    messages: list[JsonObject]
    """Those after the user's last."""
    pending: list[PendingCall]


async def find_waiting_turn(
    sql: Sql, vault: Vault, company: int, agent: str, channel: str, conversation_id: str
) -> WaitingTurn | None:
    row = await sql.fetchrow(
        """SELECT c.contact_id, c.state, t.messages
           FROM conversations c JOIN agents a ON a.id = c.agent_id JOIN turns t ON t.conversation_id = c.id
           WHERE c.company_id = $1 AND a.name = $2 AND c.channel = $3 AND c.public_id = $4 AND c.turn_count = 1""",
        *(company, agent, channel, conversation_id),
    )
    if row is None or not (state := loads(row["state"]))["pending"]:
        return None
    messages = loads(vault.open(row["messages"]))
    last = max(n for n, message in enumerate(messages) if message["role"] == "user")
    pending = [PendingCall(**call) for call in state["pending"]]
    return WaitingTurn(row["contact_id"], state["attributes"], messages[last + 1 :], pending)
