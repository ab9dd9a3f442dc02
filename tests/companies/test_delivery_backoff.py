"""A webhook delivery is retried for one day, whatever its endpoint asks."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from greenroom.worker.deliveries import next_wait


@given(st.floats(min_value=0))
def test_retries_end_after_exactly_a_day_whatever_the_endpoint_asks(asked):
    waits = []
    while (wait := next_wait(len(waits), timedelta(seconds=sum(waits)), asked)) is not None:
        waits.append(wait)
    assert round(sum(waits)) == 86_400
    assert len(waits) < 45
    assert all(wait >= asked for wait in waits[:-1])
    assert waits[0] <= max(1, asked)
