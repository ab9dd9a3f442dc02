"""The tables that tie tests to the contacts they were made from, so that erasure can find them."""

import sqlalchemy as sa

from greenroom.store.tables.columns import belongs_to, metadata, required, serial

# A marker is something by which a test is recognised. See `document/snapshots/erasure.py`.
test_origins = sa.Table(
    "test_origins",
    metadata,
    required("company_id", sa.BigInteger, primary_key=True),
    required("marker", primary_key=True),
    required("contact_id", primary_key=True),
    sa.ForeignKeyConstraint(["company_id", "contact_id"], ["contacts.company_id", "contacts.id"], ondelete="CASCADE"),
    sa.Index(None, "company_id", "contact_id"),
)

# The markers of tests whose contact has been erased. They do not say which contact.
erased_origins = sa.Table(
    "erased_origins",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("marker", primary_key=True),
)

# A row says that the company may have deleted tests that are still to be erased. Adding one never waits for a lock.
pending_erasures = sa.Table("pending_erasures", metadata, serial(), belongs_to("company_id", "companies", index=True))
