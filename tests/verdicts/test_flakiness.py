"""Stopping early and the estimates of flakiness agree with playing every trial."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from math import prod

import pytest

from greenroom.verdicts.changes import Score
from greenroom.verdicts.early_stopping import pass_all_k_when_stopped, trials_surely_needed
from greenroom.verdicts.flakiness import (
    chance_at,
    chance_of_enough,
    classify_stability,
    joint_chance,
    pass_chance,
    suggest,
)
from greenroom.verdicts.status import Tally, passes_needed


def stopped(outcomes, needed, pick=lambda playing: 0):
    """Plays as the queue does. `pick` chooses which of the trials in flight ends next."""
    tally, waiting, playing = Tally(len(outcomes), needed), list(outcomes), []
    while True:
        while waiting and len(playing) < trials_surely_needed(tally):
            playing.append(waiting.pop(0))
        if not playing:
            return replace(tally, skipped=len(waiting))
        outcome = playing.pop(pick(playing))
        tally = replace(tally, **{outcome: getattr(tally, outcome) + 1})


def test_stopping_early_gives_the_full_verdict_from_the_fewest_trials_in_whatever_order_they_end():
    rng = random.Random(11)
    for _ in range(1500):
        planned = rng.randint(1, 20)
        needed = rng.randint(1, planned)
        outcomes = rng.choices(["passed", "failed", "could_not_run"], [rng.random() * 4, 1, rng.random()], k=planned)
        early = stopped(outcomes, needed, lambda playing: rng.randrange(len(playing)))
        so_far = [Tally(planned, needed, **Counter(outcomes[:n])).status for n in range(planned + 1)]
        assert early.status == so_far[-1]
        assert planned - early.skipped == so_far.index(so_far[-1])


@pytest.mark.parametrize("rate", [0.3, 0.9])
def test_pass_all_k_of_stopped_tests_is_unbiased(rate):
    for planned in range(1, 7):
        for needed in range(1, planned + 1):
            means = defaultdict(float)
            for outcomes in product(["passed", "failed"], repeat=planned):
                weight = prod(rate if each == "passed" else 1 - rate for each in outcomes)
                for k, value in pass_all_k_when_stopped({stopped(outcomes, needed): 3}).items():
                    means[k] += weight * value
            assert means == pytest.approx({str(k): rate**k for k in range(1, needed + 1)})


def test_twenty_tests_of_five_repeats_at_98_percent_pass_13_percent_of_the_time():
    chance = joint_chance([pass_chance(Score(9800, 10000), 5, 5)] * 20, 20)
    assert (round(chance.observed, 2), round(chance.expected, 2)) == (0.13, 0.13)


def test_a_short_clean_record_promises_less_than_a_long_one():
    short, long = pass_chance(Score(5, 5), 5, 5), pass_chance(Score(500, 500), 5, 5)
    assert short.observed == long.observed == 1
    assert short.expected < 0.75 < 0.99 < long.expected < 1


def test_the_expected_chance_is_that_of_simulated_agents_with_this_record():
    rng = random.Random(12)
    for passed, judged, repeat, needed in [(5, 5, 5, 5), (18, 20, 10, 8), (0, 3, 2, 1)]:
        rates = [rng.betavariate(passed + 0.5, judged - passed + 0.5) for _ in range(8000)]
        share = sum(sum(rng.random() < rate for _ in range(repeat)) >= needed for rate in rates) / len(rates)
        assert pass_chance(Score(passed, judged), repeat, needed).expected == pytest.approx(share, abs=0.02)


def test_the_chance_of_enough_cases_is_the_sum_over_every_outcome():
    rng = random.Random(13)
    for _ in range(100):
        chances = [rng.choice([0, 1, rng.random(), rng.random()]) for _ in range(rng.randint(1, 7))]
        needed = rng.randint(1, len(chances))
        enough = (each for each in product([0, 1], repeat=len(chances)) if sum(each) >= needed)
        brute = sum(prod(p if won else 1 - p for p, won in zip(chances, each, strict=True)) for each in enough)
        assert chance_of_enough(chances, needed) == pytest.approx(brute)
    assert chance_of_enough([0.5] * 40_001, 20_001) == pytest.approx(0.5)


def test_a_suggestion_helps_the_unchanged_agent_and_still_stops_a_broken_one():
    rng, suggested = random.Random(14), 0
    for _ in range(400):
        judged, repeat, rate = rng.randint(1, 300), rng.randint(1, 20), rng.choice([1, 1, 0.9, 0.6])
        record = Score(round(judged * rng.uniform(0.3, 1)), judged)
        if better := suggest([record], repeat, rate):
            suggested += 1
            needed = passes_needed(better.repeat, better.min_pass_rate)
            assert better.broken_pass_chance == chance_at(0.5, better.repeat, needed) <= 0.05
            assert better.pass_chance == pass_chance(record, better.repeat, needed)
            assert better.pass_chance.expected > pass_chance(record, repeat, passes_needed(repeat, rate)).expected
            assert record.passed / judged > 0.8
            assert repeat <= better.repeat <= 20
            assert suggest([record], better.repeat, better.min_pass_rate) is None
    assert suggested > 30


@pytest.mark.parametrize(
    ("by_run", "min_pass_rate"),
    [([Score(0, 40)], 1), ([Score(0, 5), Score(500, 500)], 1), ([Score(0, 1)] * 3 + [Score(5, 5)] * 100, 1),
     ([Score(880, 1000)], 0.95)],
)  # fmt: skip
def test_a_failing_test_is_never_loosened(by_run, min_pass_rate):
    assert (classify_stability(by_run, min_pass_rate), suggest(by_run, 20, min_pass_rate)) == ("failing", None)
