"""Add tags"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "tags",
        sa.Column("id", sa.BigInteger, sa.Identity(), nullable=False),
        sa.Column("agent_id", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("snapshot_id", sa.BigInteger, nullable=False),
        sa.Column("release_number", sa.Integer),
        sa.Column("tagged_by", sa.Text, nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name="tags_pkey"),
        sa.ForeignKeyConstraint(["agent_id"], ["agents.id"], name="tags_agent_id_fkey", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["snapshot_id"], ["snapshots.id"], name="tags_snapshot_id_fkey", ondelete="CASCADE"),
        sa.UniqueConstraint("agent_id", "name", name="tags_agent_id_name_key"),
    )
    op.create_index("tags_snapshot_id_idx", "tags", ["snapshot_id"])
    op.create_index("agents_draft_id_idx", "agents", ["draft_id"])
    op.create_index("agents_live_id_idx", "agents", ["live_id"])
    op.add_column("secrets", sa.Column("id", sa.BigInteger, sa.Identity(), nullable=False))
