"""What people thought of trials."""

import sqlalchemy as sa

from greenroom.store.tables.columns import belongs_to, metadata, required

sa.Table(
    "ratings",
    metadata,
    sa.Column("trial", sa.BigInteger, primary_key=True, autoincrement=False),
    belongs_to("run_id", "runs", index=True),
    required("rating"),
)
