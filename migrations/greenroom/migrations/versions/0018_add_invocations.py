"""Add ElevenLabs' test invocations"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "invocations",
        sa.Column("run_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("agent_ref", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("repeat_count", sa.Integer(), nullable=False),
        sa.Column("test_ids", ARRAY(sa.Text()), nullable=False),
        sa.Column("run_count", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "invocations_run_id_fkey", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["company_id"], ["companies.id"], "invocations_company_id_fkey", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", name="invocations_pkey"),
    )
    op.create_index("invocations_company_id_run_id_idx", "invocations", ["company_id", "run_id"])
    op.create_table(
        "invocation_runs",
        sa.Column("run_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("invocation_id", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Text()),
        sa.Column("tests", sa.LargeBinary(), nullable=False),
        sa.Column("definitions", sa.LargeBinary(), nullable=False),
        sa.Column("replaces", ARRAY(sa.BigInteger())),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], "invocation_runs_run_id_fkey", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["invocation_id"], ["invocations.run_id"], "invocation_runs_invocation_id_fkey", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", name="invocation_runs_pkey"),
    )
    op.create_index("invocation_runs_invocation_id_idx", "invocation_runs", ["invocation_id"])
