"""What making a test needs to know beyond the records that people are shown."""

from greenroom.core.errors import NotFound
from greenroom.core.jsons import JsonObject, loads
from greenroom.store.database import Sql
from greenroom.store.vault import Vault


async def messages_by_turn(sql: Sql, vault: Vault, conversation: int) -> dict[int, list[JsonObject]]:
    """What each turn added to the model's history. Nothing in it is hidden yet."""
    rows = await sql.fetch("SELECT number, messages FROM turns WHERE conversation_id = $1", conversation)
    return {number: loads(vault.open(sealed)) for number, sealed in rows}


async def cast_of(sql: Sql, trial: int) -> tuple[int, int]:
    """The snapshot whose agent played the trial, and the test's place in the run's suite."""
    if row := await sql.fetchrow("SELECT arm, test_number FROM trials WHERE id = $1", trial):
        return row[0], row[1]
    raise NotFound("The trial has been deleted.")
