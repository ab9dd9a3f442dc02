from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from greenroom.store.queue import OpenRun
from greenroom.worker.shares import shares


def run(number, company, wanted, admitted=True):
    return OpenRun(number, company, number, number, admitted, wanted)


companies = st.integers(1, 4)


@given(
    st.lists(st.tuples(companies, st.integers(0, 40), st.booleans()), max_size=8),
    st.dictionaries(companies, st.integers(0, 4)),
    st.integers(16, 64),
)
def test_slots_are_shared_evenly_and_none_is_idle_that_could_be_used(wants, held, slots):
    runs = [run(number, *want) for number, want in enumerate(wants)]
    given, holding, most = shares(runs, held, slots), Counter(held), slots - slots // 8
    for each, count in given.items():
        assert each.admitted and 0 < count <= each.wanted
        holding[each.company] += count
    assert holding.total() <= slots and all(count <= most for count in holding.values())
    for hungry in (each for each in runs if each.admitted and given[each] < each.wanted):
        assert holding.total() == slots or holding[hungry.company] == most
        assert all(holding[served.company] <= holding[hungry.company] + 1 for served in given)
        assert all(given[served] <= given[hungry] + 1 for served in given if served.company == hungry.company)


def test_a_newcomer_starts_while_another_company_holds_all_that_it_may():
    crowd, newcomer = run(1, 1, 1000), run(2, 2, 1)
    assert shares([crowd, newcomer], {1: shares([crowd], {}, 2)[crowd]}, 2) == {newcomer: 1}
