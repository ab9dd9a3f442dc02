"""Add the regression gate"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("runs", sa.Column("regression", JSONB(), nullable=True))
    op.add_column("releases", sa.Column("regression", JSONB(), nullable=True))
    op.add_column("releases", sa.Column("never_live", sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.create_table(
        "regressions",
        sa.Column("snapshot_id", sa.BigInteger(), nullable=False),
        sa.Column("run_order", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("regression", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["snapshot_id"], ["snapshots.id"], name=op.f("regressions_snapshot_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("snapshot_id", "run_order", name=op.f("regressions_pkey")),
    )
