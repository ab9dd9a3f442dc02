"""This module erases a contact, with all that is stored about them."""

from greenroom.core.errors import NotFound
from greenroom.operations.base.access import Caller, needs
from greenroom.store.base import idempotency
from greenroom.store.companies import webhooks
from greenroom.store.conversations import contact_locks, contacts


@needs("company:admin")
async def erase_contact(caller: Caller, contact_id: str) -> None:
    """Erase a contact. A message of theirs that is waiting or being answered loses its lock, and so stores nothing."""
    if len(contact_id) > 200:
        raise NotFound("There is no such contact.")
    async with caller.services.transaction() as sql:
        was_writing = await contact_locks.close_all(sql, caller.company, contact_id)
        was_stored = await contacts.delete_contact(sql, caller.company, contact_id)
        await webhooks.erase_contact(sql, caller.company, contact_id)
        await idempotency.erase_contact(sql, caller.company, contact_id)
        if was_writing or was_stored:
            # The id is often a phone number or an address, so the log does not name it.
            await caller.audit(sql, "contact.erased", "contact")
    if not (was_writing or was_stored):
        raise NotFound("There is no such contact.")
