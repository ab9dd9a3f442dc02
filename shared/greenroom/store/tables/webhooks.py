"""Webhooks, and their deliveries: the queue and the log in one."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from greenroom.store.tables.columns import belongs_to, metadata, optional, public_id, required, serial, timestamp

sa.Table(
    "webhooks",
    metadata,
    serial(),
    public_id(),
    belongs_to("company_id", "companies", index=True),
    required("origin"),
    # Its path or query often holds a token.
    required("url", sa.LargeBinary, info={"sealed": True}),
    required("secret", sa.LargeBinary, info={"sealed": True}),
    required("events", ARRAY(sa.Text)),
    timestamp(),
)

sa.Table(
    "deliveries",
    metadata,
    serial(),
    public_id(),
    belongs_to("webhook_id", "webhooks"),
    required("type"),
    required("body", sa.LargeBinary),
    optional("contact_id"),
    required("status", sa.Text, "'pending'"),
    # While a worker holds the lease, this is when the lease lapses.
    timestamp("due_at"),
    optional("lease"),
    required("failures", sa.Integer, "0"),
    required("attempts", JSONB, "'[]'"),
    timestamp("queued_at"),
    timestamp(),
    sa.Index(None, "webhook_id", "id"),
    sa.Index(None, "queued_at"),
    sa.Index("deliveries_pending_idx", "webhook_id", "due_at", postgresql_where=sa.text("status = 'pending'")),
    sa.Index(None, "contact_id", postgresql_where=sa.text("contact_id IS NOT NULL")),
)
