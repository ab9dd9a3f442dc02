"""A company's settings."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from greenroom.store.tables.columns import belongs_to, metadata, required

sa.Table(
    "company_settings",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    # Only the settings that the company has given. The rest have their defaults.
    required("changed", JSONB),
)
