"""Add the history of failures and comparisons"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_table(
        "comparison_history",
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("agent_digest", sa.LargeBinary(), nullable=False),
        sa.Column("release_id", sa.Text(), nullable=False),
        sa.Column("run_order", sa.BigInteger(), nullable=False),
        sa.Column("counts", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agents.id"], name=op.f("comparison_history_agent_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint(
            "agent_id", "agent_digest", "release_id", "run_order", name=op.f("comparison_history_pkey")
        ),
    )
    op.create_table(
        "failure_history",
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("agent_digest", sa.LargeBinary(), nullable=False),
        sa.Column("test_digest", sa.LargeBinary(), nullable=False),
        sa.Column("run_order", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("passed", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agents.id"], name=op.f("failure_history_agent_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint(
            "agent_id", "agent_digest", "test_digest", "run_order", name=op.f("failure_history_pkey")
        ),
    )
    op.add_column("runs", sa.Column("agent_digest", sa.LargeBinary(), nullable=True))
    op.add_column("runs", sa.Column("extra_repeats", postgresql.JSONB(astext_type=sa.Text()), nullable=True))
    op.add_column("trials", sa.Column("earlier_failures", sa.Integer(), server_default=sa.text("0"), nullable=False))
