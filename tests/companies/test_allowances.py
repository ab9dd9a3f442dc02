"""Allowances hold a budget to one call, in whatever order the calls of several processes start and end."""

import random

from greenroom.live.allowances import allot, why_spent
from greenroom.store.companies.budgets import Amount, Budget, BudgetUse


def test_a_budget_is_used_to_its_end_and_overspent_by_less_than_one_call():
    for seed in range(200):
        rng = random.Random(seed)
        budget, spent, longest = Budget(monthly_tokens=rng.randint(1, 3000)), 0, 0
        in_flight = {"worker 1": [], "worker 2": [], "api 1": [], "api 2": []}
        while spent < budget.monthly_tokens or any(in_flight.values()):
            name = rng.choice(list(in_flight))
            own, in_run = in_flight[name], name.startswith("worker")
            if own and rng.random() < 0.3:
                tokens = rng.choice([1, own.pop(rng.randrange(len(own)))])
                spent, longest = spent + tokens, max(longest, tokens)
                continue
            runs, outside = (
                Amount(sum(sum(calls) for other, calls in in_flight.items() if other != name and kind in other))
                for kind in ("worker", "api")
            )
            use = BudgetUse(Amount(spent), 0, runs, outside, 0, is_awaited_outside_runs=False)
            if why_spent(budget, use, in_run=in_run):
                continue
            waiting = [rng.randint(1, 400) for _ in range(rng.randint(1, 5))]
            allowance = allot(budget, use, Amount(sum(own)), map(Amount, waiting), Amount(), in_run=in_run)
            while waiting and sum(own) + waiting[0] <= allowance.amount.tokens:
                own.append(waiting.pop(0))
            assert any(in_flight.values()), "With nothing in flight, a call must start"
        assert spent < budget.monthly_tokens + longest, seed
