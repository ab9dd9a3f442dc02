"""A test that has failed cannot be rerun until it is lucky, and a good one is not held back for long."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.verdicts.reruns import History, require_of_dataset, require_of_test
from greenroom.verdicts.status import passes_needed

histories = st.builds(
    History, failed_runs=st.integers(1, 500), passed_trials=st.integers(0, 500), failed_trials=st.integers(1, 500)
)
rates = st.sampled_from([0.1, 0.5, 0.7, 0.8, 0.95, 0.99, 1])


@given(histories, st.integers(1, 20), rates)
def test_a_failure_never_lowers_what_is_asked_and_never_asks_the_impossible(history, repeat, rate):
    planned, needed = require_of_test(history, planned=repeat, repeat=repeat, min_pass_rate=rate)
    assert max(repeat, 5) <= planned <= max(20, 2 * repeat)
    assert passes_needed(planned, rate) <= needed <= planned


def test_the_repeats_rise_with_each_failed_run():
    def repeats(own):
        return [require_of_test(History(n), planned=own, repeat=own, min_pass_rate=1).planned for n in (1, 2, 3, 4)]

    assert (repeats(1), repeats(3), repeats(20)) == ([5, 10, 20, 20], [6, 12, 20, 20], [40, 40, 40, 40])


def test_a_dataset_must_reach_its_rate_over_all_its_runs():
    earlier = [History(failed_runs=1)] * 3 + [History(passed_runs=1)] * 7
    assert require_of_dataset(earlier, cases=10, min_case_rate=0.8) == (9, False)
    five_runs = [History(failed_runs=3, passed_runs=2)] * 5 + [History(passed_runs=5)] * 5
    assert require_of_dataset(five_runs, cases=10, min_case_rate=0.8) == (10, True)
    assert require_of_dataset([], cases=10, min_case_rate=0.8) == (8, False)


def gets_through(rng, chance, repeat, rate, reruns):
    while (passed := sum(rng.random() < chance for _ in range(repeat))) >= passes_needed(repeat, rate):
        pass
    history = History(failed_runs=1, passed_trials=passed, failed_trials=repeat - passed)
    for _ in range(reruns):
        planned, needed = require_of_test(history, planned=repeat, repeat=repeat, min_pass_rate=rate)
        if (passed := sum(rng.random() < chance for _ in range(planned))) >= needed:
            return True
        history = replace(
            history,
            failed_runs=history.failed_runs + 1,
            passed_trials=history.passed_trials + passed,
            failed_trials=history.failed_trials + planned - passed,
        )
    return False


@pytest.mark.parametrize(("repeat", "rate"), [(1, 1), (1, 0.8), (5, 0.8), (10, 0.9)])
def test_luck_seldom_passes_a_coin_and_a_good_test_passes_its_first_rerun(repeat, rate):
    rng = Random(f"{repeat} {rate}")
    assert sum(gets_through(rng, 0.5, repeat, rate, reruns=12) for _ in range(1500)) <= 0.05 * 1500
    assert sum(gets_through(rng, 0.99, repeat, rate, reruns=1) for _ in range(200)) >= 0.9 * 200
