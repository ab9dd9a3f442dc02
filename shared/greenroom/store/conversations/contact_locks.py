"""A lane keeps one contact's messages to one agent in order, across processes, with no connection held.

It is a row with a line of tickets. The first ticket has the lane until `held_until`, and renews that while it
works; if its process dies, whoever is waiting removes it.
"""

from dataclasses import dataclass

from greenroom.store.base.database import Sql


@dataclass(frozen=True, slots=True)
class Ticket:
    agent: int
    contact: str
    number: int


async def join(sql: Sql, ticket: Ticket, seconds: float) -> int:
    """Get in line. Returns the ticket's place, from 1."""
    place: int = await sql.fetchval(
        """INSERT INTO lanes AS l VALUES ($1, $2, ARRAY[$3::bigint], now() + make_interval(secs => $4))
           ON CONFLICT (agent_id, contact_id) DO UPDATE SET tickets = l.tickets || $3::bigint,
               held_until = CASE WHEN l.tickets = '{}' THEN excluded.held_until ELSE l.held_until END
           RETURNING cardinality(tickets)""",
        *(ticket.agent, ticket.contact, ticket.number, seconds),
    )
    return place


async def advance(sql: Sql, ticket: Ticket, seconds: float) -> int | None:
    """Renew the ticket if it is first, or else remove a first one that has lapsed. Its place, or None if it is gone."""
    place: int | None = await sql.fetchval(
        """WITH moved AS (
               UPDATE lanes SET tickets = CASE WHEN tickets[1] = $3 THEN tickets ELSE tickets[2:] END,
                                held_until = now() + make_interval(secs => $4)
               WHERE agent_id = $1 AND contact_id = $2 AND (tickets[1] = $3 OR held_until < now()) RETURNING tickets
           )
           SELECT array_position(coalesce((SELECT tickets FROM moved), tickets), $3::bigint)
           FROM lanes WHERE agent_id = $1 AND contact_id = $2""",
        *(ticket.agent, ticket.contact, ticket.number, seconds),
    )
    return place


LEAVE = """UPDATE lanes SET tickets = array_remove(tickets, $3::bigint),
               held_until = CASE WHEN tickets[1] = $3 THEN now() + interval '3 s' ELSE held_until END
           WHERE agent_id = $1 AND contact_id = $2"""


async def leave(sql: Sql, ticket: Ticket) -> None:
    await sql.execute(LEAVE, ticket.agent, ticket.contact, ticket.number)


async def close_all(sql: Sql, company: int, contact: str) -> bool:
    """Take a contact's tickets, and keep them out of every lane until the transaction ends. True if they had any."""
    # A lane that does not exist is made first, so that a message that would make it has to wait as well.
    await sql.execute(
        """INSERT INTO lanes SELECT id, $2, '{}', now() FROM agents WHERE company_id = $1 ORDER BY id
           ON CONFLICT (agent_id, contact_id) DO UPDATE SET held_until = excluded.held_until""",
        *(company, contact),
    )
    closed = await sql.fetch(
        """DELETE FROM lanes l USING agents a WHERE a.id = l.agent_id AND a.company_id = $1 AND l.contact_id = $2
           RETURNING cardinality(tickets)""",
        *(company, contact),
    )
    return any(row[0] for row in closed)


async def sweep(sql: Sql) -> None:
    await sql.execute("DELETE FROM lanes WHERE held_until < now() - interval '10 minutes'")
