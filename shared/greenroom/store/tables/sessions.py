"""Sessions that were signed out. A working one has no row."""

import sqlalchemy as sa

from greenroom.store.tables.columns import Time, belongs_to, metadata, required

sa.Table(
    "ended_sessions",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("session_id", primary_key=True),
    required("expires_at", Time),
)
