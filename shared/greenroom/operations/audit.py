"""Reading the audit log."""

from greenroom.operations.access import Caller, needs
from greenroom.operations.paging import Page, Paging
from greenroom.store import audit
from greenroom.store.audit import AuditEntry, AuditFilter


@needs("company:admin")
async def list_audit(caller: Caller, wanted: AuditFilter, paging: Paging) -> Page[AuditEntry]:
    """The newest first."""
    db = caller.services.db
    return paging.page(await audit.list_entries(db, caller.company, wanted, paging.before, paging.fetch))
