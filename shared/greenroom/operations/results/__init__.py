"""Reading runs, their tests and their trials."""

from greenroom.operations.results.runs import (
    POLL_SECONDS,
    Counts,
    Run,
    TrialCounts,
    find_run,
    finished_run,
    get_run,
    list_runs,
    shown_run,
    wait_for_run,
)
from greenroom.operations.results.tests import TestResult, buckets_of, list_tests, page_of_tests, test_results
from greenroom.operations.results.trials import (
    Side,
    TrialDetail,
    TrialSummary,
    find_trial,
    get_trial,
    list_trials,
    shown_trial,
    trials_of,
)

__all__ = [
    "POLL_SECONDS",
    "Counts",
    "Run",
    "Side",
    "TestResult",
    "TrialCounts",
    "TrialDetail",
    "TrialSummary",
    "buckets_of",
    "find_run",
    "find_trial",
    "finished_run",
    "get_run",
    "get_trial",
    "list_runs",
    "list_tests",
    "list_trials",
    "page_of_tests",
    "shown_run",
    "shown_trial",
    "test_results",
    "trials_of",
    "wait_for_run",
]
