"""Companies, keys, secrets and the audit log."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from greenroom.store.tables.columns import (
    Time,
    belongs_to,
    metadata,
    optional,
    public_id,
    required,
    serial,
    timestamp,
)

sa.Table(
    "companies",
    metadata,
    serial(),
    public_id(),
    required("name"),
    # Encrypted. Header values enter content hashes through it, so it outlasts any encryption key.
    required("digest_key", sa.LargeBinary, info={"sealed": True}),
    timestamp(),
)

sa.Table(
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

sa.Table(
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

sa.Table(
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
