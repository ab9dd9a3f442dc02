"""Works out a process's allowance: the part of a company's budget that it may spend without asking Postgres."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from greenroom.store.companies.budgets import Amount, Budget, BudgetUse

BLOCK_CALLS = 64
BLOCK_SHARE = 0.1
"""The most of what is left that a process takes ahead of need."""


def why_spent(budget: Budget, use: BudgetUse, *, in_run: bool) -> str | None:
    """Return a sentence on the limit that has been reached, if any has. Allowances do not count as spending."""
    spent, advice = use.spent, "Raise it with PUT /v1/budget."
    if budget.monthly_tokens is not None and spent.tokens >= budget.monthly_tokens:
        return f"The company's budget of {budget.monthly_tokens:,} tokens a month (`monthly_tokens`) is spent. {advice}"
    if budget.monthly_cost is not None and spent.cost >= budget.monthly_cost:
        return f"The company's budget of ${budget.monthly_cost:,} a month (`monthly_cost`) is spent. {advice}"
    if in_run and budget.run_tokens is not None and use.spent_by_run >= budget.run_tokens:
        return f"The run's limit of {budget.run_tokens:,} tokens (`run_tokens`) is spent. {advice}"
    return None


@dataclass(frozen=True, slots=True)
class Allowance:
    amount: Amount
    has_block: bool = False
    """Whether it has room for more calls than those that asked for it."""
    new_calls: float = inf
    """How many may start on it. What a call frees of an allowance that is more than is left cannot be used again."""


def allot(
    budget: Budget, use: BudgetUse, reserved: Amount, waiting: Iterable[Amount], typical: Amount, *, in_run: bool
) -> Allowance:
    """Return an allowance for the calls in flight, the first `waiting` ones, and more `typical` ones if they fit.

    A call whose estimate does not fit may still go alone, so a budget is used to its end and overspent by one call.
    """
    # A person is waiting for any call that is outside a run, so such calls ignore what runs have reserved.
    held = use.held_outside_runs + (use.held_by_runs if in_run else Amount())
    limits = (
        (budget.monthly_tokens, use.spent.tokens, held.tokens, "tokens"),
        (budget.monthly_cost, use.spent.cost, held.cost, "cost"),
        (budget.run_tokens if in_run else None, use.spent_by_run, use.held_by_run, "tokens"),
    )
    rooms = [(limit - spent - others, others, unit) for limit, spent, others, unit in limits if limit is not None]

    def fits(amount: Amount) -> bool:
        return all(getattr(amount, unit) <= room for room, _, unit in rooms)

    if reserved.tokens and not fits(reserved):
        return Allowance(reserved, new_calls=0)
    amount = reserved
    for call in waiting:
        more = amount + call
        if not all(getattr(more, unit) <= room or not (others or amount.tokens) for room, others, unit in rooms):
            return Allowance(amount)
        if not fits(amount := more):
            return Allowance(amount, new_calls=1)
    fitting = (
        int((room - getattr(amount, unit)) * BLOCK_SHARE / each)
        for room, _, unit in rooms
        if (each := getattr(typical, unit))
    )
    calls = max(0, min([BLOCK_CALLS, *fitting])) if typical.tokens else 0
    return Allowance(amount + Amount(typical.tokens * calls, typical.cost * calls), calls > 0)
