"""Queries on budgets, spending and allowances.

An allowance is a part of a budget that one process has reserved. Lock the company's budget before changing one.
"""

from dataclasses import asdict, dataclass
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import insert

from greenroom.core.usage import Usage
from greenroom.store.base.database import Sql, from_row
from greenroom.store.tables.companies import budgets, spending

Purpose = Literal["tests", "production"]

_MONTH = "date_trunc('month', now() AT TIME ZONE 'UTC')::date"


@dataclass(frozen=True)
class Budget:
    monthly_tokens: int | None = None
    """The limit on tokens in a calendar month, in UTC, or null for none."""
    monthly_cost: float | None = None
    """The limit on US dollars in that month, or null for none."""
    run_tokens: int | None = None
    """The limit on tokens in one run, or null for none."""


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    """Input and output tokens together."""
    cost: float = 0.0
    """The cost in US dollars. It leaves out `unpriced_tokens`."""
    estimated_tokens: int = 0
    """The part of `tokens` that no provider reported, and that was estimated."""
    unpriced_tokens: int = 0
    """The part of `tokens` that has no price, such as an unknown model's."""

    @classmethod
    def of(cls, usage: Usage) -> "Spent":
        tokens = usage.tokens
        return cls(tokens, usage.cost or 0.0, tokens if usage.estimated else 0, tokens if usage.cost is None else 0)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.tokens + other.tokens,
            self.cost + other.cost,
            self.estimated_tokens + other.estimated_tokens,
            self.unpriced_tokens + other.unpriced_tokens,
        )


@dataclass(frozen=True, slots=True)
class Amount:
    tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Amount | Spent") -> "Amount":
        return Amount(self.tokens + other.tokens, self.cost + other.cost)

    def covers(self, other: "Amount") -> bool:
        return self.tokens >= other.tokens and self.cost >= other.cost


@dataclass(frozen=True, slots=True)
class Payer:
    company: int
    purpose: Purpose
    run: int | None = None
    for_monitors: bool = False
    """Whether it pays for monitors' judges, which must leave a part of the budget to contacts."""


@dataclass(frozen=True, slots=True)
class BudgetUse:
    """How much of a budget is used: what has been spent, and what other processes hold as allowances."""

    spent: Amount
    spent_by_run: int
    held_by_runs: Amount
    held_outside_runs: Amount
    held_by_run: int
    is_awaited_outside_runs: bool
    """Whether a call outside a run, such as a message, is waiting for room. It holds an empty allowance."""


_BUDGET = sa.select(budgets).where(budgets.c.company_id == bindparam("company"))
_LOCK_BUDGET = _BUDGET.with_for_update()


async def budget_of(sql: Sql, company: int, *, lock: bool = False) -> Budget:
    row = await sql.first(_LOCK_BUDGET if lock else _BUDGET, company=company)
    return from_row(Budget, row) if row else Budget()


async def set_budget(sql: Sql, company: int, budget: Budget) -> None:
    if budget == Budget():
        await sql.execute(budgets.delete().where(budgets.c.company_id == company))
        return
    new = insert(budgets).values(company_id=company, **asdict(budget))
    await sql.execute(new.on_conflict_do_update(index_elements=[budgets.c.company_id], set_=asdict(budget)))


_now = sa.select(sa.literal_column(_MONTH).label("month")).subquery()
_THIS_MONTH = sa.select(func.to_char(_now.c.month, "YYYY-MM").label("month_name"), spending).outerjoin_from(
    _now, spending, sa.and_(spending.c.company_id == bindparam("company"), spending.c.month == _now.c.month)
)


async def this_month(sql: Sql, company: int) -> tuple[str, dict[Purpose, Spent]]:
    """Return the current month, as `YYYY-MM`, and what has been spent in it."""
    rows = await sql.all(_THIS_MONTH, company=company)
    return rows[0]["month_name"], {row["purpose"]: from_row(Spent, row) for row in rows if row["purpose"]}


_RECORD = sa.text(f"""
    WITH monthly AS (
        INSERT INTO spending AS s (company_id, month, purpose, tokens, cost, estimated_tokens, unpriced_tokens)
        SELECT :company, {_MONTH}, :purpose, :tokens, :cost, :estimated_tokens, :unpriced_tokens
        WHERE CAST(:tokens AS bigint) > 0
        ON CONFLICT (company_id, month, purpose) DO UPDATE
        SET tokens = s.tokens + :tokens, cost = s.cost + :cost,
            estimated_tokens = s.estimated_tokens + :estimated_tokens,
            unpriced_tokens = s.unpriced_tokens + :unpriced_tokens
    ), by_run AS (
        INSERT INTO run_spending AS s (run_id, tokens)
        SELECT id, :tokens FROM runs WHERE id = :run AND :tokens > 0 FOR KEY SHARE
        ON CONFLICT (run_id) DO UPDATE SET tokens = s.tokens + :tokens
    )
    SELECT EXISTS (SELECT FROM budgets WHERE company_id = :company)""")


async def record(sql: Sql, payer: Payer, spent: Spent) -> bool:
    """Add to the month's spending, and to the run's if it still exists. Return whether the company has a budget."""
    has_budget: bool = await sql.scalar(
        _RECORD,
        company=payer.company,
        purpose=payer.purpose,
        run=payer.run,
        tokens=spent.tokens,
        cost=spent.cost,
        estimated_tokens=spent.estimated_tokens,
        unpriced_tokens=spent.unpriced_tokens,
    )
    return has_budget


_BUDGET_USE = sa.text(f"""
    SELECT * FROM (
        SELECT sum(tokens)::bigint AS spent_tokens, sum(cost) AS spent_cost,
               (SELECT tokens FROM run_spending WHERE run_id = :run) AS spent_by_run
        FROM spending WHERE company_id = :company AND month = {_MONTH}
    ) spent, (
        SELECT sum(tokens) FILTER (WHERE run_id IS NOT NULL)::bigint AS runs_tokens,
               sum(cost) FILTER (WHERE run_id IS NOT NULL) AS runs_cost,
               sum(tokens) FILTER (WHERE run_id IS NULL)::bigint AS other_tokens,
               sum(cost) FILTER (WHERE run_id IS NULL) AS other_cost,
               sum(tokens) FILTER (WHERE run_id = :run)::bigint AS held_by_run,
               bool_or(run_id IS NULL AND tokens = 0) AS is_awaited
        FROM allowances WHERE company_id = :company AND holder <> :holder AND held_until > clock_timestamp()
    ) held""")


async def read_budget_use(sql: Sql, payer: Payer, holder: str = "") -> BudgetUse:
    """Read how much of the budget is used, apart from the allowance of `holder`."""
    row = await sql.one(_BUDGET_USE, company=payer.company, run=payer.run, holder=holder)
    return BudgetUse(
        spent=Amount(row["spent_tokens"] or 0, row["spent_cost"] or 0),
        spent_by_run=row["spent_by_run"] or 0,
        held_by_runs=Amount(row["runs_tokens"] or 0, row["runs_cost"] or 0),
        held_outside_runs=Amount(row["other_tokens"] or 0, row["other_cost"] or 0),
        held_by_run=row["held_by_run"] or 0,
        is_awaited_outside_runs=bool(row["is_awaited"]),
    )


_HOLD = sa.text("""
    WITH lapsed AS (DELETE FROM allowances WHERE company_id = :company AND holder <> :holder AND held_until < now())
    INSERT INTO allowances (company_id, holder, run_id, tokens, cost, held_until)
    VALUES (:company, :holder, :run, :tokens, :cost, clock_timestamp() + make_interval(secs => :seconds))
    ON CONFLICT (company_id, holder) DO UPDATE SET tokens = :tokens, cost = :cost, held_until = excluded.held_until""")


async def hold(sql: Sql, payer: Payer, holder: str, amount: Amount, seconds: float) -> None:
    """Replace the holder's allowance with one that lapses after `seconds`, and drop those that have lapsed."""
    await sql.execute(
        _HOLD,
        company=payer.company,
        holder=holder,
        run=payer.run,
        tokens=amount.tokens,
        cost=amount.cost,
        seconds=seconds,
    )
