"""Add the grouping of judged failures"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("runs", sa.Column("grouping", sa.Text(), nullable=True))
    op.add_column("trials", sa.Column("group_title", sa.Text(), nullable=True))
    op.create_table(
        "groupings",
        sa.Column("test", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), server_default=sa.text("'pending'"), nullable=False),
        sa.Column("attempt", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("lease_until", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=op.f("groupings_run_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("test", name=op.f("groupings_pkey")),
    )
    op.create_index(op.f("groupings_run_id_idx"), "groupings", ["run_id"])
    op.create_index("groupings_pending_idx", "groupings", ["test"], postgresql_where=sa.text("status = 'pending'"))
