"""Sessions that were signed out."""

from greenroom.store.database import Sql


async def has_ended(sql: Sql, company: int, session_id: str) -> bool:
    query = "SELECT true FROM ended_sessions WHERE company_id = $1 AND session_id = $2"
    return bool(await sql.fetchval(query, company, session_id))


async def end_session(sql: Sql, company: int, session_id: str, expiry: int) -> bool:
    """False if it had ended already."""
    query = "INSERT INTO ended_sessions VALUES ($1, $2, to_timestamp($3)) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await sql.fetchval(query, company, session_id, expiry))


async def forget_expired(sql: Sql, company: int) -> None:
    """A day late, since a token expires by the API's clock, which may be behind this one."""
    query = "DELETE FROM ended_sessions WHERE company_id = $1 AND expires_at < now() - interval '1 day'"
    await sql.execute(query, company)
