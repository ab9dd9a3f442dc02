"""Lets several operations on the library and on drafts share one transaction."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import fields, replace

from greenroom.operations.base.access import Caller
from greenroom.operations.base.services import Services
from greenroom.store.base.database import Sql
from greenroom.store.library import library


class _InTransaction(Services):
    """Services whose `db` is one connection, so a lock's holder never queues for the pool behind its waiters."""

    def transaction(self) -> AbstractAsyncContextManager[Sql]:
        return nullcontext(self.db)


@asynccontextmanager
async def shared_transaction(caller: Caller) -> AsyncIterator[Caller]:
    """Lock the library, and yield the same caller with all of its operations in one transaction."""
    async with caller.services.transaction() as sql:
        await library.lock(sql, caller.company)
        held = {field.name: getattr(caller.services, field.name) for field in fields(Services)}
        held["db"] = sql
        yield replace(caller, services=_InTransaction(**held))
