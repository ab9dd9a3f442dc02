"""The suite is a document's tests, datasets, evaluations and monitors. Tests are numbered from 0, then cases."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

from pydantic import Field

from greenroom.core import limits
from greenroom.core.jsons import JsonObject, dumps, loads
from greenroom.core.matching.patterns import without_checking_patterns
from greenroom.core.state import merge_state
from greenroom.document.base.strict import Strict
from greenroom.document.checks.base import Place
from greenroom.document.checks.expect import Expect
from greenroom.document.datasets.datasets import Case, CaseTest, Dataset, case_name
from greenroom.document.datasets.evaluations import Evaluation
from greenroom.document.gate import GateSettings
from greenroom.document.monitors import Monitor
from greenroom.document.tests.kinds import BaseTest, Script, Test, read_test
from greenroom.document.tests.mocks import Mock, SharedMock

T = TypeVar("T", bound=BaseTest)

_BRACE_IN_TEXT = re.compile(rb'\{[^"}]')
"""Finds in compact JSON any brace that could open a placeholder. One that opens an object has `"` or `}` after it."""
SHARED_FIELDS = ("state", "mocks", "always")
"""The fields of a document that are part of every test and case."""


def has_brace_in_text(compact_json: bytes) -> bool:
    """Return False only if these parts of a suite surely have no placeholder, not even one in single braces."""
    return _BRACE_IN_TEXT.search(compact_json) is not None


def _first_numbers(tests: int, sizes: Iterable[int]) -> list[int]:
    return list(accumulate(sizes, initial=tests))


@dataclass(frozen=True, slots=True)
class ChosenCases:
    place: int
    """The dataset's index in the suite."""
    dataset: Dataset
    first_number: int
    cases: Sequence[int]
    """The indexes of the chosen cases in the dataset."""


class Suite(Strict):
    tests: list[Test] = Field(default_factory=list, max_length=limits.TESTS)
    """Each test plays a conversation against the agent, and checks what it does."""
    evaluations: list[Evaluation] = Field(default_factory=list, max_length=limits.EVALUATIONS)
    """These are named checks of one value in a turn's output, for datasets and tests to use."""
    datasets: list[Dataset] = Field(default_factory=list, max_length=limits.TESTS)
    """Each dataset is many one-turn cases that differ only in their variables and expected values."""
    gate: GateSettings = Field(GateSettings(), title="Release gate")
    """These settings ask more of a release than passing its tests."""
    state: JsonObject = Field(default_factory=dict, title="Starting state")
    """Each trial starts with this state. Mocks read and change it, and production never sees it."""
    mocks: list[Mock] = Field(default_factory=list, title="Shared mocks")
    """Every test and case has these mocks. They are tried after its own."""
    always: Expect | None = Field(None, title="Checks for every turn")
    """Every turn of every test and case must pass these, as well as its own checks."""
    monitors: list[Monitor] = Field(default_factory=list, max_length=limits.MONITORS)
    """Each monitor grades a sample of production's turns, after they are answered."""

    @cached_property
    def _shared_mocks(self) -> list[Mock]:
        return [SharedMock.model_construct(mock.model_fields_set, **mock.__dict__) for mock in self.mocks]

    @property
    def always_as_test(self) -> BaseTest:
        """A test that has only the checks of `always`, for whatever looks through the checks of tests."""
        return BaseTest(name="always").model_copy(update={"always": self.always})

    def with_shared_parts(self, test: T) -> T:
        """Return the test with `always`, and with the document's mocks after its own."""
        if self.always:
            test = test.model_copy(update={"always": self.always})
        return test.model_copy(update={"mocks": [*test.mocks, *self._shared_mocks]}) if self.mocks else test

    def as_played(self, test: T) -> T:
        """Return the test with the document's state under its own, and with the other shared parts."""
        test = self.with_shared_parts(test)
        return test.model_copy(update={"state": merge_state(self.state, test.state)}) if self.state else test

    @cached_property
    def evaluations_by_name(self) -> dict[str, Evaluation]:
        return {evaluation.name: evaluation for evaluation in self.evaluations}

    @property
    def verdict_count(self) -> int:
        """How many verdicts a full run has: one for each test, and one for each dataset that is not `report_only`."""
        return len(self.tests) + sum(not dataset.report_only for dataset in self.datasets)

    @property
    def has_checks(self) -> bool:
        """Whether a test or a dataset that counts has a written check, beyond those that every turn has.

        `expect_soft` changes no verdict, so it is not one.
        """
        counted = [dataset for dataset in self.datasets if not dataset.report_only]
        expectations = (pair for each in (*self.tests, *counted) for pair in each.expectations())
        return (
            any(not isinstance(test, Script) for test in self.tests)
            or any(dataset.evaluations for dataset in counted)
            or bool(self.verdict_count and self.always and self.always.checks_something)
            or any(expect.checks_something for place, expect in expectations if place[-1] != "expect_soft")
        )

    def expectations(self) -> Iterator[tuple[Place, Expect]]:
        """Yield `always` and every `expect`, each with its place in the document."""
        yield from self.always_as_test.expectations()
        for key, entries in (("tests", self.tests), ("datasets", self.datasets)):
            for number, entry in enumerate(entries):
                yield from (((key, number, *place), expect) for place, expect in entry.expectations())

    def all_cases(self) -> list[ChosenCases]:
        firsts = _first_numbers(len(self.tests), (len(dataset.cases) for dataset in self.datasets))
        return [ChosenCases(n, each, firsts[n], range(len(each.cases))) for n, each in enumerate(self.datasets)]


class StoredSuite:
    """A suite that was valid when it was saved. Each test or case is parsed only when it is asked for."""

    def __init__(self, suite_part: bytes) -> None:
        written = loads(suite_part)
        self._tests: list[JsonObject] = written.get("tests", [])
        self._written_datasets = datasets = written.get("datasets", [])
        self._cases: list[list[JsonObject]] = [dataset.pop("cases", []) for dataset in datasets]
        self._firsts = _first_numbers(len(self._tests), map(len, self._cases))
        shared_parts = {key: written[key] for key in ("datasets", "evaluations", *SHARED_FIELDS) if key in written}
        self._shared = shared = Suite.model_validate(shared_parts)
        self._has_braces = has_brace_in_text(suite_part)
        self._shares_braces = has_brace_in_text(dumps(shared_parts | {"state": None}))
        self._datasets, self.evaluations = shared.datasets, shared.evaluations_by_name
        self.state = shared.state

    def _case_at(self, number: int) -> tuple[int, JsonObject]:
        place = bisect_right(self._firsts, number) - 1
        return place, self._cases[place][number - self._firsts[place]]

    def written_at(self, number: int) -> JsonObject:
        """Return a test's JSON as it was written. For a case, return its dataset's, with the case's variables added."""
        if number < len(self._tests):
            return self._tests[number]
        place, case = self._case_at(number)
        dataset: JsonObject = self._written_datasets[place]
        return dataset | {"variables": dataset.get("variables", {}) | case.get("variables", {})}

    def may_have_placeholders(self, number: int) -> bool:
        """Return False only if the test or case surely has none. It is far quicker than looking through `test_at`."""
        if not self._has_braces:
            return False
        own = self._tests[number] if number < len(self._tests) else self._case_at(number)[1]
        return self._shares_braces or has_brace_in_text(dumps(own))

    def name_at(self, number: int) -> str:
        if number < len(self._tests):
            return str(self._tests[number]["name"])
        place, case = self._case_at(number)
        return case_name(self._datasets[place].name, case["name"])

    def test_at(self, number: int) -> Test | CaseTest:
        """Return a test or a case as it is played. All of them share the one parsed `state` of the document."""
        if number < len(self._tests):
            return self._shared.as_played(without_checking_patterns(read_test, self._tests[number]))
        place, case = self._case_at(number)
        return self._shared.as_played(self._datasets[place].test_of(Case.model_validate(case), self.evaluations))
