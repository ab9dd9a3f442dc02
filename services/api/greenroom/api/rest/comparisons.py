"""Comparing runs."""

from typing import Annotated

from fastapi import Query

from greenroom.api.inputs import Paged, Who, comma_separated
from greenroom.api.routing import Routes
from greenroom.operations.results import comparisons
from greenroom.operations.results.comparisons import Comparison, Filters
from greenroom.verdicts.changes import Change

route = Routes("runs")


@route("GET /v1/comparisons", comparisons.compare_runs)
async def compare_runs(
    caller: Who,
    runs: Annotated[list[str], Query(description="Ids, repeated or with commas between them, the baseline first")],
    paging: Paged,
    change: Change | None = None,
    evaluation: str | None = None,
    dataset: str | None = None,
    test: str | None = None,
) -> Comparison:
    return await comparisons.compare_runs(
        caller, comma_separated(runs), Filters(change, evaluation, dataset, test), paging
    )
