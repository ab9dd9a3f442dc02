"""The test library. A row is a test or, with the type `folder`, a folder."""

import sqlalchemy as sa

from greenroom.store.tables.columns import belongs_to, metadata, optional, public_id, required, serial, timestamp

library = sa.Table(
    "library",
    metadata,
    serial(),
    public_id(),
    belongs_to("company_id", "companies"),
    sa.Column("folder_id", sa.Text, sa.ForeignKey("library.public_id", ondelete="CASCADE"), index=True),
    required("type"),
    required("name"),
    # The name and description, case-folded here so that a search does not depend on the database's locale.
    required("searched"),
    optional("test", sa.LargeBinary),
    required("created_by"),
    timestamp(),
    timestamp("updated_at"),
    sa.Index(None, "company_id", "id"),
)
