"""Add ratings"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("runs", sa.Column("rating_counts", JSONB(), server_default=sa.text("'{}'"), nullable=False))
    op.create_table(
        "ratings",
        sa.Column("trial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("rating", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("ratings_run_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("trial", name=op.f("ratings_pkey")),
    )
    op.create_index(op.f("ratings_run_id_idx"), "ratings", ["run_id"])
