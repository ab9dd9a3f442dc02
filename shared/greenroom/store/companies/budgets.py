"""Budgets, spending and allowances. Whoever changes an allowance locks the company's budget first."""

from dataclasses import dataclass
from typing import Literal

from greenroom.core.usage import Usage
from greenroom.store.base.database import Sql

Purpose = Literal["tests", "production"]

_MONTH = "date_trunc('month', now() AT TIME ZONE 'UTC')::date"


@dataclass(frozen=True)
class Budget:
    monthly_tokens: int | None = None
    monthly_cost: float | None = None
    run_tokens: int | None = None


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    cost: float = 0.0
    """In US dollars. It leaves out `unpriced_tokens`."""
    estimated_tokens: int = 0
    unpriced_tokens: int = 0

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


@dataclass(frozen=True, slots=True)
class Standing:
    """What is spent, and what is in the allowances of others."""

    spent: Amount
    spent_by_run: int
    held_by_runs: Amount
    held_outside_runs: Amount
    held_by_run: int


async def budget_of(sql: Sql, company: int, *, lock: bool = False) -> Budget:
    query = "SELECT monthly_tokens, monthly_cost, run_tokens FROM budgets WHERE company_id = $1"
    return Budget(*(await sql.fetchrow(query + (" FOR UPDATE" if lock else ""), company) or ()))


async def set_budget(sql: Sql, company: int, budget: Budget) -> None:
    if budget == Budget():
        await sql.execute("DELETE FROM budgets WHERE company_id = $1", company)
        return
    await sql.execute(
        """INSERT INTO budgets VALUES ($1, $2, $3, $4)
           ON CONFLICT (company_id) DO UPDATE SET monthly_tokens = $2, monthly_cost = $3, run_tokens = $4""",
        *(company, budget.monthly_tokens, budget.monthly_cost, budget.run_tokens),
    )


async def this_month(sql: Sql, company: int) -> tuple[str, dict[Purpose, Spent]]:
    rows = await sql.fetch(
        f"""SELECT to_char(month, 'YYYY-MM'), purpose, tokens, cost, estimated_tokens, unpriced_tokens
            FROM (SELECT $1::bigint AS company_id, {_MONTH} AS month) wanted
            LEFT JOIN spending USING (company_id, month)""",
        company,
    )
    return rows[0][0], {row[1]: Spent(*row[2:]) for row in rows if row[1]}


async def record(sql: Sql, payer: Payer, spent: Spent) -> bool:
    """Add to the month's spending, and to the run's if it still exists. True if the company has a budget."""
    has_budget: bool = await sql.fetchval(
        f"""WITH monthly AS (
                INSERT INTO spending AS s SELECT $1, {_MONTH}, $2, $4, $5, $6, $7 WHERE $4::bigint > 0
                ON CONFLICT (company_id, month, purpose) DO UPDATE
                SET tokens = s.tokens + $4, cost = s.cost + $5, estimated_tokens = s.estimated_tokens + $6,
                    unpriced_tokens = s.unpriced_tokens + $7
            ), by_run AS (
                INSERT INTO run_spending AS s SELECT id, $4 FROM runs WHERE id = $3 AND $4 > 0 FOR KEY SHARE
                ON CONFLICT (run_id) DO UPDATE SET tokens = s.tokens + $4
            )
            SELECT EXISTS (SELECT FROM budgets WHERE company_id = $1)""",
        *(payer.company, payer.purpose, payer.run),
        *(spent.tokens, spent.cost, spent.estimated_tokens, spent.unpriced_tokens),
    )
    return has_budget


async def standing(sql: Sql, payer: Payer, holder: str = "") -> Standing:
    (row,) = await sql.fetch(
        f"""SELECT * FROM (
                SELECT sum(tokens)::bigint, sum(cost), (SELECT tokens FROM run_spending WHERE run_id = $2)
                FROM spending WHERE company_id = $1 AND month = {_MONTH}
            ) spent, (
                SELECT sum(tokens) FILTER (WHERE run_id IS NOT NULL)::bigint,
                       sum(cost) FILTER (WHERE run_id IS NOT NULL),
                       sum(tokens) FILTER (WHERE run_id IS NULL)::bigint, sum(cost) FILTER (WHERE run_id IS NULL),
                       sum(tokens) FILTER (WHERE run_id = $2)::bigint
                FROM allowances WHERE company_id = $1 AND holder <> $3 AND held_until > clock_timestamp()
            ) held""",
        *(payer.company, payer.run, holder),
    )
    sums = [each or 0 for each in row]
    return Standing(Amount(*sums[:2]), sums[2], Amount(*sums[3:5]), Amount(*sums[5:7]), sums[7])


async def hold(sql: Sql, payer: Payer, holder: str, amount: Amount, seconds: float) -> None:
    """Replace the holder's allowance, and drop those that have lapsed. An allowance of nothing lapses at once."""
    await sql.execute(
        """WITH lapsed AS (DELETE FROM allowances WHERE company_id = $1 AND holder <> $2 AND held_until < now())
           INSERT INTO allowances VALUES ($1, $2, $3, $4, $5, clock_timestamp() + make_interval(secs => $6))
           ON CONFLICT (company_id, holder) DO UPDATE SET tokens = $4, cost = $5, held_until = excluded.held_until""",
        *(payer.company, holder, payer.run, amount.tokens, amount.cost, seconds if amount.tokens else 0),
    )
