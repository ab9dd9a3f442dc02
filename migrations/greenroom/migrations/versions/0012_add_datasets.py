"""Count a dataset as one verdict, and keep each trial's evaluations"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("trials", sa.Column("dataset", sa.Integer()))
    op.add_column("trials", sa.Column("evaluations", JSONB()))
    op.add_column("runs", sa.Column("has_shut_gate", sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.execute("UPDATE runs SET has_shut_gate = true WHERE can_shut_gate AND (test_verdicts ->> 'failed')::int > 0")
    op.create_table(
        "run_datasets",
        sa.Column("run_id", sa.BigInteger(), sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cases", sa.Integer(), nullable=False),
        sa.Column("needed", sa.Integer(), nullable=False),
        sa.Column("tolerated", sa.Integer(), nullable=False),
        sa.Column("report_only", sa.Boolean(), nullable=False),
        sa.Column("evaluations", JSONB(), nullable=False),
        sa.Column("case_verdicts", JSONB(), server_default=sa.text("'{}'"), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "position"),
    )
