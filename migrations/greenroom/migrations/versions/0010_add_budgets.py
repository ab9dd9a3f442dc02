"""Add budgets and spending"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _owner(table: str, column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=op.f(f"{table}_{column}_fkey"), ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "budgets",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("monthly_tokens", sa.BigInteger()),
        sa.Column("monthly_cost", sa.Double()),
        sa.Column("run_tokens", sa.BigInteger()),
        _owner("budgets", "company_id", "companies"),
        sa.PrimaryKeyConstraint("company_id", name=op.f("budgets_pkey")),
    )
    op.create_table(
        "spending",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("month", sa.Date(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("estimated_tokens", sa.BigInteger(), nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger(), nullable=False),
        _owner("spending", "company_id", "companies"),
        sa.PrimaryKeyConstraint("company_id", "month", "purpose", name=op.f("spending_pkey")),
    )
    op.create_table(
        "run_spending",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        _owner("run_spending", "run_id", "runs"),
        sa.PrimaryKeyConstraint("run_id", name=op.f("run_spending_pkey")),
    )
    op.create_table(
        "allowances",
        sa.Column("company_id", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger()),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("held_until", sa.DateTime(timezone=True), nullable=False),
        _owner("allowances", "company_id", "companies"),
        sa.PrimaryKeyConstraint("company_id", "holder", name=op.f("allowances_pkey")),
    )
