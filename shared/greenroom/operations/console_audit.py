"""The audit log as the console shows it."""

from greenroom.operations.access import Caller, needs
from greenroom.operations.console import is_owner
from greenroom.operations.paging import Page, Paging
from greenroom.store import audit
from greenroom.store.audit import AuditEntry, AuditFilter

_OWNERS_ONLY = ("run.", "trial.", "release.", "tag.")
_BATCH = 1000


@needs("company:admin")
async def list_audit(caller: Caller, wanted: AuditFilter, paging: Paging) -> Page[AuditEntry]:
    """The newest first. Only an owner is shown what was done to runs and releases."""
    hidden = () if is_owner(caller) else _OWNERS_ONLY
    shown: list[tuple[int, AuditEntry]] = []
    before, size = paging.before, paging.fetch
    while len(shown) < paging.fetch:
        batch = await audit.list_entries(caller.services.db, caller.company, wanted, before, size)
        shown += [(place, entry) for place, entry in batch if not entry.action.startswith(hidden)]
        if len(batch) < size:
            break
        before, size = batch[-1][0], _BATCH
    return paging.page(shown)
