"""Tests, tools and agents as ElevenLabs' clients sent them. One goes when its library test or its agent does."""

import sqlalchemy as sa

from greenroom.store.tables.columns import belongs_to, metadata, public_id, required, serial, timestamp

sa.Table(
    "convai_objects",
    metadata,
    serial(),
    public_id(),
    belongs_to("company_id", "companies"),
    required("kind"),
    sa.Column("test_id", sa.Text, sa.ForeignKey("library.public_id", ondelete="CASCADE"), index=True),
    sa.Column("agent_id", sa.BigInteger, sa.ForeignKey("agents.id", ondelete="CASCADE"), index=True),
    required("content", sa.LargeBinary, info={"sealed": True}),
    required("created_by"),
    timestamp(),
    timestamp("updated_at"),
    sa.Index(None, "company_id", "kind", "id"),
)
