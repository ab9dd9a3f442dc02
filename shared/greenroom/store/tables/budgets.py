"""Budgets, what has been spent, and what processes have set aside."""

import sqlalchemy as sa

from greenroom.store.tables.columns import Time, belongs_to, metadata, optional, required

# A company with no limit has no row.
sa.Table(
    "budgets",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    optional("monthly_tokens", sa.BigInteger),
    optional("monthly_cost", sa.Double),
    optional("run_tokens", sa.BigInteger),
)

# It names no agent, run or conversation, so that deleting those refunds nothing.
sa.Table(
    "spending",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("month", sa.Date, primary_key=True),
    required("purpose", primary_key=True),
    required("tokens", sa.BigInteger),
    required("cost", sa.Double),
    required("estimated_tokens", sa.BigInteger),
    required("unpriced_tokens", sa.BigInteger),
)

# Unlike a run's own usage, this includes the trials that are still playing.
sa.Table("run_spending", metadata, belongs_to("run_id", "runs", primary_key=True), required("tokens", sa.BigInteger))

sa.Table(
    "allowances",
    metadata,
    belongs_to("company_id", "companies", primary_key=True),
    required("holder", primary_key=True),
    optional("run_id", sa.BigInteger),
    required("tokens", sa.BigInteger),
    required("cost", sa.Double),
    required("held_until", Time),
)
