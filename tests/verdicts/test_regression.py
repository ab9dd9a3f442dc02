"""The comparison with the live release has the error rates that the manual gives."""

import json
from itertools import combinations, product
from random import Random

import pytest

from benchmarks.regression_gate import let_through, passed_as_advised
from greenroom.core.jsons import dumps
from greenroom.document.snapshots.fingerprints import shared_tests
from greenroom.verdicts.regression import Counts, Pair, Side, compare, compare_with_earlier
from tests.support.tau_bench import RECORDINGS


def pair(before, after, repeat, dataset=None):
    return Pair("t", Side(before, repeat - before, repeat), Side(after, repeat - after, repeat), dataset)


def test_the_interval_is_the_one_that_the_manual_gives():
    found = compare([pair(36, 30, 40), pair(40, 40, 40)], 0.05)
    margin = 1.96 * (0.9 * 0.1 / 40 + 0.75 * 0.25 / 40 + 2 * (1.96 / 40) ** 2) ** 0.5 / 2 + 1 / 160
    assert (found.drop, *found.interval) == pytest.approx((0.075, 0.075 - margin, 0.075 + margin))
    assert (found.result, [(each.before, each.after) for each in found.worst_tests]) == ("inconclusive", [(0.9, 0.75)])


def test_a_certain_drop_that_is_within_max_drop_is_no_worse():
    found = compare([pair(200, 196, 200)] * 20, 0.05)
    assert (found.interval[0] > 0, found.result) == (True, "no_worse")


@pytest.mark.parametrize(
    "tests, profile, repeat", [(1, "perfect", 200), (1, "coin", 5), (2, "mixed", 40), (20, "steady", 5)]
)
def test_a_drop_just_above_max_drop_seldom_gets_through(tests, profile, repeat):
    assert let_through(tests, profile, repeat, 0.05, 500) <= 0.05


@pytest.mark.parametrize("tests, profile, repeat", [(1, "coin", 40), (2, "mixed", 40)])
def test_twenty_reruns_seldom_get_such_a_drop_through_either(tests, profile, repeat):
    assert let_through(tests, profile, repeat, 0.05, 200, reruns=20) <= 0.05


def test_earlier_comparisons_never_make_up_for_trials_with_no_verdict():
    earlier = [{"t": Counts(200, 0, 200, 0)}] * 10
    assert compare_with_earlier([Pair("t", Side(200, 0, 200), Side(200, 0, 200))], earlier, 0.05).result == "no_worse"
    assert compare_with_earlier([Pair("t", Side(200, 0, 200), Side(180, 0, 200))], earlier, 0.05).result != "no_worse"
    assert compare_with_earlier([Pair("t", Side(200, 0, 200), Side(140, 60, 200))], earlier, 0.05).result == "worse"


@pytest.mark.parametrize("tests, profile, max_drop", [(1, "perfect", 0.2), (5, "mixed", 0.2), (20, "steady", 0.05)])
def test_an_unchanged_agent_passes_at_the_advised_repeats(tests, profile, max_drop):
    assert passed_as_advised(tests, profile, 5, max_drop, 300) >= 0.9


def test_losing_a_verdict_never_narrows_the_interval():
    rng = Random(1)
    for _ in range(500):
        repeat = rng.choice((2, 5, 40))
        pairs = [pair(rng.randint(0, repeat), rng.randint(0, repeat), repeat) for _ in range(rng.randint(1, 3))]
        lower, upper = compare(pairs, 0.05).interval
        for which, verdict in product(("before", "after"), ("passed", "failed")):
            side = getattr(pairs[0], which)
            lost = pairs[0]._replace(**{which: side._replace(**{verdict: rng.randint(0, getattr(side, verdict))})})
            wider = compare([lost, *pairs[1:]], 0.05).interval
            assert wider[0] <= lower and wider[1] >= upper


def test_nothing_to_compare_is_never_no_worse():
    assert compare([], 0.99).result == "inconclusive"
    assert compare([Pair("t", Side(0, 0, 200), Side(200, 0, 200))], 0.05).result == "inconclusive"


def test_a_large_dataset_cannot_drown_a_drop_in_a_test():
    found = compare([pair(40, 0, 40), *[pair(40, 40, 40, "cases")] * 1000], 0.05)
    assert (found.result, found.drop) == ("worse", pytest.approx(0.5))


def test_only_what_is_played_and_graded_alike_is_shared():
    def suite(path, expected, *tests):
        cases = [{"name": "same"}, {"name": "edited", "expected": {"e": expected}}]
        datasets = [{"name": "d", "cases": cases}, {"name": "graded", "evaluations": ["e"], "cases": cases[:1]}]
        return dumps({"tests": tests, "datasets": datasets, "evaluations": [{"name": "e", "path": path}]})

    before = suite("$.a", 1, {"name": "a"}, {"name": "b", "turns": [{"user": "Hi"}]})
    after = suite(
        "$.b", 2, {"name": "new"}, {"name": "b", "turns": [{"user": "Bye"}]}, {"name": "a", "repeat": 3, "folder": "f"}
    )
    assert shared_tests(before, after) == {"a", "d/same"}


@pytest.mark.skipif(not RECORDINGS.exists(), reason="The tau-bench recordings are not beside the checkout")
def test_one_real_agent_is_never_worse_than_itself():
    rows = map(json.loads, RECORDINGS.read_bytes().splitlines())
    won = {(row["task_id"], row["trial"]): row["reward"] == 1 for row in rows}
    tasks, trials = {task for task, _ in won}, {trial for _, trial in won}
    assert (len(tasks), len(trials)) == (25, 4)
    for half in map(set, combinations(trials, 2)):
        pairs = [pair(*(sum(won[task, n] for n in side) for side in (half, trials - half)), 2) for task in tasks]
        assert compare(pairs, 0.05).result != "worse"
