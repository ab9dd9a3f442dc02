"""What the reports for people say alike."""

from greenroom.operations.reports import Report
from greenroom.operations.results import Run, TestResult
from greenroom.verdicts.status import VERDICTS


def words(status: str) -> str:
    return status.replace("_", " ")


def verdict(report: Report) -> str:
    is_held_back = report.check and not report.check.passed and report.run.status == "passed"
    return "gate shut" if is_held_back else words(report.run.status)


def troubled_tests(report: Report) -> list[TestResult]:
    """Failed ones first. A case is left out unless its dataset held the run back."""
    harmless = {each.name for each in report.datasets if each.status == "passed" or each.report_only}
    return sorted(
        (test for test in report.tests if test.status not in ("passed", "skipped") and test.dataset not in harmless),
        key=lambda test: test.status != "failed",
    )


def tally(run: Run) -> str:
    counts = ", ".join(f"{count} {words(each)}" for each in VERDICTS if (count := getattr(run.tests, each)))
    return f"{run.tests.total} test{'s' * (run.tests.total != 1)} ({counts})"


def spending(run: Run) -> str:
    cost = "cost unknown" if run.usage.cost is None else f"${run.usage.cost:.4f}"
    tokens = f"{run.usage.tokens:,} tokens" + (" (estimated)" if run.usage.estimated else "")
    saved = f"; stopping early saved {run.saved.trials} trials (~{run.saved.tokens:,} tokens)" if run.saved else ""
    return f"{run.trials.total} trial{'s' * (run.trials.total != 1)}, {tokens}, {cost}{saved}"
