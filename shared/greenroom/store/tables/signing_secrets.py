"""The secret that signs a company's calls to its agents' hosts."""

import sqlalchemy as sa

from greenroom.store.tables.columns import belongs_to, metadata, required

sa.Table(
    "signing_secrets",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("value", sa.LargeBinary, info={"sealed": True}),
)
