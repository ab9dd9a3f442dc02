"""Several operations as one change."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import fields, replace

from greenroom.operations.access import Caller
from greenroom.operations.services import Services
from greenroom.store import library
from greenroom.store.database import Sql


class _InTransaction(Services):
    """Its `db` is one connection, so the holder of a lock never waits for the pool behind those who want that lock."""

    def transaction(self) -> AbstractAsyncContextManager[Sql]:
        return nullcontext(self.db)


@asynccontextmanager
async def all_or_none(caller: Caller) -> AsyncIterator[Caller]:
    """The same caller, whose operations on the library and on drafts now share a transaction. The library is locked."""
    async with caller.services.transaction() as sql:
        await library.lock(sql, caller.company)
        held = {field.name: getattr(caller.services, field.name) for field in fields(Services)}
        held["db"] = sql
        yield replace(caller, services=_InTransaction(**held))
