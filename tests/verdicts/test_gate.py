"""The gate is open only on a pass that is later than every failure."""

from hypothesis import given
from hypothesis import strategies as st

from greenroom.verdicts.gate import GateRecord, RunMark, UnclearedFailure, gate_for

marks = st.none() | st.integers(1, 4).map(lambda order: RunMark(f"run_{order}", order))
records = st.builds(GateRecord, marks, marks)


@given(records, st.booleans())
def test_the_gate_is_open_only_on_a_pass_that_is_later_than_every_failure(record, live_has_tests):
    gate = gate_for(record, has_tests=True, has_checks=True, live_is_tested=live_has_tests)
    assert gate.open == ((record.passed.order if record.passed else 0) > (record.failed.order if record.failed else 0))
    assert not gate.open or gate.run_id == record.passed.id


@given(records, st.booleans())
def test_content_without_tests_rests_on_no_run_and_cannot_follow_a_tested_release(record, live_has_tests):
    gate = gate_for(record, has_tests=False, has_checks=False, live_is_tested=live_has_tests)
    assert (gate.open, gate.run_id) == (not live_has_tests, None)


@given(records)
def test_an_agent_that_cannot_be_tested_never_has_an_open_gate(record):
    assert not gate_for(
        record, has_tests=True, has_checks=True, live_is_tested=False, untestable=["It has no `test_url`."]
    ).open


@given(records, st.booleans())
def test_content_without_checks_needs_a_pass_and_cannot_follow_a_tested_release(record, live_is_tested):
    gate = gate_for(record, has_tests=True, has_checks=False, live_is_tested=live_is_tested)
    with_checks = gate_for(record, has_tests=True, has_checks=True, live_is_tested=False)
    assert gate.untested and not with_checks.untested
    assert gate.open == (with_checks.open and not live_is_tested)


@given(records)
def test_a_failure_that_is_not_cleared_keeps_the_gate_shut(record):
    uncleared = UnclearedFailure("refunds", "run_9")
    assert not gate_for(record, has_tests=True, has_checks=True, live_is_tested=False, uncleared=uncleared).open
