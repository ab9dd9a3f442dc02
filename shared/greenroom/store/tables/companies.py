"""The tables of companies and what they own: keys, secrets, settings, budgets, webhooks and the audit log."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from greenroom.store.tables.columns import Time, belongs_to, metadata, optional, public_id, required, serial, timestamp

companies = sa.Table(
    "companies",
    metadata,
    serial(),
    public_id(),
    required("name"),
    # Encrypted. Header values enter content hashes through it, so it outlasts any encryption key.
    required("digest_key", sa.LargeBinary, info={"sealed": True}),
    timestamp(),
)

keys = sa.Table(
    "keys",
    metadata,
    serial(),
    public_id(),
    belongs_to("company_id", "companies", index=True),
    required("name"),
    required("digest", sa.LargeBinary, unique=True),
    required("scopes", ARRAY(sa.Text)),
    timestamp(),
    optional("expires_at", Time),
    optional("revoked_at", Time),
)

secrets = sa.Table(
    "secrets",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("name", primary_key=True),
    sa.Column("id", sa.BigInteger, sa.Identity(), nullable=False),
    required("value", sa.LargeBinary, info={"sealed": True}),
    required("origin"),
    timestamp("updated_at"),
    optional("revoked_at", Time),
)

audit = sa.Table(
    "audit",
    metadata,
    serial(),
    belongs_to("company_id", "companies"),
    required("actor"),
    optional("key_id"),
    required("action"),
    required("subject"),
    required("facts", JSONB),
    timestamp(),
    sa.Index(None, "company_id", "id"),
)


company_settings = sa.Table(
    "company_settings",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    # Only the settings that the company has given. The rest have their defaults.
    required("changed", JSONB),
)


judge_qualifications = sa.Table(
    "judge_qualifications",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    # A hash of the judge's model settings.
    required("digest", sa.LargeBinary, primary_key=True),
    required("holder"),
    # Null while `holder` examines the judge, and empty if the judge qualified.
    optional("mistakes", ARRAY(sa.Text)),
    # When the result is forgotten or, until there is one, when the lease lapses.
    required("expires_at", Time),
)


ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("session_id", primary_key=True),
    required("expires_at", Time),
)


signing_secrets = sa.Table(
    "signing_secrets",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("value", sa.LargeBinary, info={"sealed": True}),
)


# A company with no limit has no row.
budgets = sa.Table(
    "budgets",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    optional("monthly_tokens", sa.BigInteger),
    optional("monthly_cost", sa.Double),
    optional("run_tokens", sa.BigInteger),
)

# It names no agent, run or conversation, so that deleting those refunds nothing.
spending = sa.Table(
    "spending",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("month", sa.Date, primary_key=True),
    required("purpose", primary_key=True),
    required("tokens", sa.BigInteger),
    required("cost", sa.Double),
    required("estimated_tokens", sa.BigInteger),
    required("unpriced_tokens", sa.BigInteger),
)

# Unlike a run's own usage, this includes the trials that are still playing.
run_spending = sa.Table(
    "run_spending", metadata, belongs_to("run_id", "runs", primary_key=True), required("tokens", sa.BigInteger)
)

allowances = sa.Table(
    "allowances",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("holder", primary_key=True),
    optional("run_id", sa.BigInteger),
    required("tokens", sa.BigInteger),
    required("cost", sa.Double),
    required("held_until", Time),
)


webhooks = sa.Table(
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

deliveries = sa.Table(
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


idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    # A hash of the caller, the path and the key.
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
