"""A company's budget."""

from typing import Annotated

from greenroom.api.inputs import Who, body
from greenroom.api.routing import Routes
from greenroom.operations.companies import budgets
from greenroom.operations.companies.budgets import BudgetAnswer, BudgetRequest

route = Routes("budget")


@route("GET /v1/budget", budgets.get_budget)
async def get_budget(caller: Who) -> BudgetAnswer:
    return await budgets.get_budget(caller)


@route("PUT /v1/budget", budgets.set_budget)
async def set_budget(caller: Who, request: Annotated[BudgetRequest, body(BudgetRequest)]) -> BudgetAnswer:
    return await budgets.set_budget(caller, request)
