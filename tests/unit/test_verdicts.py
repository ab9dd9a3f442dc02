from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.verdicts.statistics import badge, pass_all_k, wilson_interval
from greenroom.verdicts.status import VERDICTS, Tally, passes_needed, run_verdict

trials = st.lists(st.sampled_from(VERDICTS), min_size=1, max_size=20)
percents = st.integers(1, 100)


def tally(verdicts, percent=100, planned=None):
    planned = planned or len(verdicts)
    return Tally(planned, passes_needed(planned, percent / 100), **Counter(verdicts))


def test_the_passes_needed_are_the_fewest_that_reach_the_rate():
    for planned in range(1, 21):
        for percent in range(1, 101):
            needed = passes_needed(planned, percent / 100)
            assert 100 * (needed - 1) < percent * planned <= 100 * needed


@given(trials, percents)
def test_a_test_passes_when_it_reaches_its_rate_and_fails_when_it_no_longer_can(verdicts, percent):
    status, wanted = tally(verdicts, percent).status, percent * len(verdicts)
    assert (status == "passed") == (100 * verdicts.count("passed") >= wanted)
    assert (status == "failed") == (100 * (len(verdicts) - verdicts.count("failed")) < wanted)
    assert status in verdicts


@given(trials, percents)
def test_a_verdict_that_is_reached_early_never_changes(verdicts, percent):
    for played in range(len(verdicts)):
        early = tally(verdicts[:played], percent, len(verdicts)).status
        assert early in ("queued", "running", tally(verdicts, percent).status)


@given(st.lists(st.sampled_from(VERDICTS), max_size=4), st.booleans())
def test_a_run_passes_only_if_every_test_did(tests, cancelled):
    assert (run_verdict(tests, cancelled=cancelled) == "passed") == (set(tests) == {"passed"} and not cancelled)


def test_a_run_takes_the_first_verdict_that_applies():
    order = ["failed", "out_of_budget", "could_not_run", "passed"]
    assert [run_verdict(order[start:], cancelled=False) for start in range(4)] == order
    assert run_verdict(order, cancelled=True) == "cancelled"


@given(st.lists(st.lists(st.sampled_from(["passed", "failed"]), min_size=1, max_size=6), min_size=1, max_size=5))
def test_pass_all_k_is_the_share_of_draws_in_which_all_pass(tests):
    means = pass_all_k(Counter(tally(test) for test in tests))
    assert len(means) == max(map(len, tests))
    for k, mean in means.items():
        draws = [list(combinations(test, int(k))) for test in tests if len(test) >= int(k)]
        shares = [sum("failed" not in draw for draw in own) / len(own) for own in draws]
        assert mean == pytest.approx(sum(shares) / len(shares))


def test_intervals_and_badges_have_their_known_values():
    assert wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert [badge(passed, 20) for passed in (20, 19, 16, 15)] == ["green", "amber", "amber", "red"]
