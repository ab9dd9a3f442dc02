"""Reading and erasing what is kept of a person."""

from greenroom.core.errors import NotFound
from greenroom.operations.access import Caller, needs
from greenroom.store import contacts, idempotency, lanes, webhooks
from greenroom.store.contacts import StoredContact


def _nobody() -> NotFound:
    return NotFound("There is no such contact.")


@needs("data:read")
async def get_contact(caller: Caller, contact_id: str) -> StoredContact:
    if contact := await contacts.find_contact(caller.services.db, caller.company, contact_id):
        return contact
    raise _nobody()


@needs("company:admin")
async def erase_contact(caller: Caller, contact_id: str) -> None:
    """A message of theirs that is waiting or being answered loses its lane, and so stores nothing."""
    if len(contact_id) > 200:
        raise _nobody()
    async with caller.services.transaction() as sql:
        was_writing = await lanes.close_all(sql, caller.company, contact_id)
        was_stored = await contacts.delete_contact(sql, caller.company, contact_id)
        await webhooks.erase_contact(sql, caller.company, contact_id)
        await idempotency.erase_contact(sql, caller.company, contact_id)
        if was_writing or was_stored:
            # The id is often a phone number or an address, so the log does not name it.
            await caller.did(sql, "contact.erased", "contact")
    if not (was_writing or was_stored):
        raise _nobody()
