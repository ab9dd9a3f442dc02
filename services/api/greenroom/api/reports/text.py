"""A report for a pipeline's log: what went wrong first, and the verdict on the last line."""

from collections.abc import Iterator

from greenroom.core.printable import printable
from greenroom.operations.reports import Report
from greenroom.verdicts.status import VERDICTS

MOST_TESTS_SHOWN = 200


def _words(status: str) -> str:
    return status.replace("_", " ")


def _lines(report: Report) -> Iterator[str]:
    """No line begins with users' text, which some CI servers would read as a command."""
    run, check = report.run, report.check
    harmless = {each.name for each in report.datasets if each.status == "passed" or each.report_only}
    troubled = sorted(
        (test for test in report.tests if test.status not in ("passed", "skipped") and test.dataset not in harmless),
        key=lambda t: t.status != "failed",
    )
    for test in troubled[:MOST_TESTS_SHOWN]:
        yield f"{_words(test.status).upper()}  {test.name}  ({test.passed} of {test.planned} passed)"
        yield from (f"  - {b.count}x {b.summary} [{b.trial_ids[0]}]" for b in test.buckets if b.status != "passed")
        yield ""
    if len(troubled) > MOST_TESTS_SHOWN:
        yield f"And {len(troubled) - MOST_TESTS_SHOWN} more: see /v1/runs/{run.id}/tests"
    for each in report.datasets[:MOST_TESTS_SHOWN]:
        status = "report only" if each.report_only else _words(each.status)
        yield f"Dataset {each.name}: {status} ({each.summary})"
        yield from (f"  - {rate.name}: {rate.passed} of {rate.planned} passed" for rate in each.evaluations)
    if check:
        for what, names in (("dropped", check.tests_dropped), ("changed", check.tests_changed)):
            if names:
                yield f"Tests {what} against the live release: {', '.join(names)}"
        yield f"Gate: {'open' if check.gate.open else 'shut'}. {check.gate.reason}"
        if check.release:
            yield f"Release {check.release.number} is live."
    if run.reason:
        yield f"Reason: {run.reason}"
    cost = "cost unknown" if run.usage.cost is None else f"${run.usage.cost:.4f}"
    tokens = f"{run.usage.tokens:,} tokens" + (" (estimated)" if run.usage.estimated else "")
    yield f"Run {run.id} on {run.content_hash[:12]}: {run.trials.total} trials, {tokens}, {cost}"
    counts = ", ".join(f"{count} {_words(verdict)}" for verdict in VERDICTS if (count := getattr(run.tests, verdict)))
    verdict = "gate shut" if check and not check.passed and run.status == "passed" else run.status
    yield f"{_words(verdict).upper()}: {run.agent}, {run.tests.total} tests ({counts})"


def as_plain_text(report: Report) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(report))
