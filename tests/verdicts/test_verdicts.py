"""A test's and a run's verdicts follow from their trials, and never change once reached."""

from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.verdicts.failure_groups import titles_by_trial
from greenroom.verdicts.statistics import badge, pass_all_k, pass_rate_interval, wilson_interval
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


@pytest.mark.parametrize(
    ("passed", "planned", "known"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_the_interval_matches_the_examples_of_newcombe_1998(passed, planned, known):
    assert pass_rate_interval(Tally(planned, 1, passed, planned - passed)) == pytest.approx(known, abs=1e-4)


@given(trials)
def test_the_interval_holds_whatever_the_unjudged_trials_would_have_been(verdicts):
    counted = tally(verdicts)
    lower, upper = pass_rate_interval(counted)
    for passed in range(counted.passed, counted.planned - counted.failed + 1):
        low, high = wilson_interval(passed, counted.planned)
        assert 0 <= lower <= low <= passed / counted.planned <= high <= upper <= 1


@given(st.lists(st.tuples(st.sampled_from(["", "a", "b"]), st.lists(st.integers(-2, 6)))))
def test_a_trial_takes_the_first_title_that_claims_it_and_no_trial_is_invented(groups):
    claims = {10 * n: [title for title, places in groups if title and n in places] for n in (1, 2, 3)}
    assert titles_by_trial([10, 20, 30], groups) == {trial: own[0] for trial, own in claims.items() if own}
