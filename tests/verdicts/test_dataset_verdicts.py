"""A dataset gets a verdict only when its unjudged cases cannot change it."""

import random
from collections import Counter
from fractions import Fraction
from itertools import product

from greenroom.verdicts.datasets import DatasetTally, counted_statuses
from greenroom.verdicts.status import Tally, passes_needed, run_verdict

ENDINGS = ("passed", "passed", "failed", "could_not_run", "skipped")


def dataset(cases, rate, report_only=False):
    needed = passes_needed(cases, rate)
    return DatasetTally(0, "d", cases, needed, cases - needed, report_only, [])


def tallies(statuses):
    return Counter(Tally(1, 1, **({status: 1} if status else {})) for status in statuses)


def test_a_dataset_passes_or_fails_only_if_it_would_however_its_unjudged_cases_went():
    rng = random.Random(1)
    for _ in range(500):
        statuses, rate = rng.choices(ENDINGS, k=rng.randint(1, 10)), rng.choice((0.1, 0.5, 0.7, 1))
        counted = dataset(len(statuses), rate).recounted({0: tallies(statuses)})
        ways = product(*([s == "passed"] if s in ("passed", "failed") else [True, False] for s in statuses))
        reached = {Fraction(sum(way), len(way)) >= Fraction(str(rate)) for way in ways}
        assert (counted.tally.status == "passed") == (reached == {True})
        assert (counted.tally.status == "failed") == (reached == {False}) == counted.shuts_gate


def test_counting_batch_by_batch_agrees_with_a_recount():
    rng = random.Random(2)
    for _ in range(200):
        statuses = rng.choices(ENDINGS, k=rng.randint(1, 30))
        start = moving = dataset(len(statuses), rng.choice((0.3, 0.8, 1)))
        size = rng.randint(1, 7)
        for at in range(0, len(statuses), size):
            batch = statuses[at : at + size]
            moving = moving.moved(tallies([None] * len(batch)), tallies(batch))
        assert moving.tally == start.recounted({0: tallies(statuses)}).tally


def test_a_report_only_dataset_neither_passes_a_run_nor_shuts_the_gate():
    for status in ENDINGS:
        cases = {0: tallies([status])}
        counted = dataset(1, 1, report_only=True).recounted(cases)
        assert not counted.shuts_gate
        assert run_verdict(counted_statuses(cases, [counted]), cancelled=False) == "could_not_run"
