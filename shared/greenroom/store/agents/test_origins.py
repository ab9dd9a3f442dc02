"""Queries on which contacts tests were made from, and on the erasures that are still to be finished."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import ARRAY, insert

from greenroom.store.base.database import Sql
from greenroom.store.base.expressions import is_any_of
from greenroom.store.tables.conversations import contacts
from greenroom.store.tables.erasures import erased_origins, pending_erasures, test_origins

_company = bindparam("company", type_=sa.BigInteger)
_new_marker = func.unnest(bindparam("markers", type_=ARRAY(sa.Text)))
_contact = (
    sa.select(contacts.c.company_id, contacts.c.id)
    .where(contacts.c.company_id == _company, contacts.c.id == bindparam("contact"))
    .with_for_update(read=True, key_share=True)
    .subquery()
)
_ADD = (
    insert(test_origins)
    .from_select(["company_id", "contact_id", "marker"], sa.select(_contact.c.company_id, _contact.c.id, _new_marker))
    .on_conflict_do_nothing()
)
_ADD_ERASED = (
    insert(erased_origins)
    .from_select(["company_id", "marker"], sa.select(_company, _new_marker))
    .on_conflict_do_nothing()
)


async def add_markers(sql: Sql, company: int, contact_id: str | None, markers: Collection[str]) -> None:
    """Record that tests with these markers were made from the contact. None, or a missing contact, is an erased one."""
    if contact_id is not None:
        await sql.execute(_ADD, company=company, contact=contact_id, markers=sorted(markers))
    if contact_id is None or contact_id not in await find_contacts(sql, company, markers):
        await sql.execute(_ADD_ERASED, company=company, markers=sorted(markers))


_FIND_CONTACTS = sa.union(
    sa.select(test_origins.c.contact_id).where(
        test_origins.c.company_id == _company, is_any_of(test_origins.c.marker, "markers")
    ),
    sa.select(sa.null()).where(erased_origins.c.company_id == _company, is_any_of(erased_origins.c.marker, "markers")),
)


async def find_contacts(sql: Sql, company: int, markers: Collection[str]) -> list[str | None]:
    """Return the contacts that tests with these markers were made from. None stands for any that were erased."""
    return await sql.scalars(_FIND_CONTACTS, company=company, markers=list(markers))


_ALL_MARKERS = sa.union(
    *(sa.select(each.c.marker).where(each.c.company_id == _company) for each in (test_origins, erased_origins))
)
_HAS_MARKERS = sa.select(
    sa.or_(*(sa.exists().where(each.c.company_id == _company) for each in (test_origins, erased_origins)))
)


async def has_markers(sql: Sql, company: int) -> bool:
    return bool(await sql.scalar(_HAS_MARKERS, company=company))


async def all_markers(sql: Sql, company: int) -> set[str]:
    return set(await sql.scalars(_ALL_MARKERS, company=company))


async def markers_of_contact(sql: Sql, company: int, contact_id: str) -> set[str]:
    own = sa.and_(test_origins.c.company_id == company, test_origins.c.contact_id == contact_id)
    return set(await sql.scalars(sa.select(test_origins.c.marker).where(own)))


async def erased_markers(sql: Sql, company: int) -> set[str]:
    return set(await sql.scalars(sa.select(erased_origins.c.marker).where(erased_origins.c.company_id == company)))


async def add_pending(sql: Sql, company: int) -> None:
    await sql.execute(insert(pending_erasures).values(company_id=company))


_PENDING = sa.select(pending_erasures.c.id).where(pending_erasures.c.company_id == _company)


async def list_pending(sql: Sql, company: int) -> list[int]:
    return await sql.scalars(_PENDING, company=company)


async def delete_pending(sql: Sql, ids: Sequence[int]) -> None:
    await sql.execute(pending_erasures.delete().where(is_any_of(pending_erasures.c.id, "ids")), ids=ids)


async def companies_with_pending(sql: Sql) -> list[int]:
    return await sql.scalars(sa.select(pending_erasures.c.company_id).distinct())
