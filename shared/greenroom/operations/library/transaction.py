"""Several operations as one change."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import fields, replace

from greenroom.operations.base.access import Caller
from greenroom.operations.base.services import Services
from greenroom.store.base.database import Sql
from greenroom.store.library import library


class _InTransaction(Services):
    """Its `db` is one connection, so the holder of a lock never waits for the pool behind those who want that lock."""

    def transaction(self) -> AbstractAsyncContextManager[Sql]:
        return nullcontext(self.db)


@asynccontextmanager
async def shared_transaction(caller: Caller) -> AsyncIterator[Caller]:
    """The same caller, whose operations on the library and on drafts now share a transaction. The library is locked."""
    async with caller.services.transaction() as sql:
        await library.lock(sql, caller.company)
        held = {field.name: getattr(caller.services, field.name) for field in fields(Services)}
        held["db"] = sql
        yield replace(caller, services=_InTransaction(**held))
