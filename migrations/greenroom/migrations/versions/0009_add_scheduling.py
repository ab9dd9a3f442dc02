"""Add what fair scheduling, retries and maintenance need"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("runs", sa.Column("unplayed", JSONB(), nullable=True))
    op.add_column("runs", sa.Column("suspect_cap", sa.Integer(), nullable=True))
    op.add_column("runs", sa.Column("retries", sa.Integer(), server_default=sa.text("0"), nullable=False))
    op.add_column("trials", sa.Column("timeout_retried", sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.create_index(
        "trials_suspect_idx",
        "trials",
        ["id"],
        postgresql_where=sa.text("leases_lost > 1 AND status IN ('queued', 'running')"),
    )
    op.create_table(
        "maintenance",
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("since", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("enabled", name=op.f("maintenance_pkey")),
    )
