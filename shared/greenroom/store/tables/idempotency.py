"""Idempotency keys, and the answers that were given under them."""

import sqlalchemy as sa

from greenroom.store.tables.columns import Time, metadata, optional, required, timestamp

sa.Table(
    "idempotency_keys",
    metadata,
    # Of the caller, the path and the key.
    required("digest", sa.LargeBinary, primary_key=True),
    required("request_digest", sa.LargeBinary),
    # The operator has no company.
    sa.Column("company_id", sa.BigInteger, sa.ForeignKey("companies.id", ondelete="CASCADE")),
    optional("contact_id"),
    required("lease"),
    required("lease_until", Time),
    sa.Column("answer", sa.LargeBinary, info={"sealed": True}),
    timestamp(),
    sa.Index(None, "created_at"),
    sa.Index(None, "company_id", "contact_id"),
)
