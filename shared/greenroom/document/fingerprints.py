"""Telling whether two runs put the same question under the same name."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from greenroom.core.jsons import Json, JsonObject, dumps, loads
from greenroom.document.datasets import case_name
from greenroom.document.snapshot import canonical


@dataclass(frozen=True, slots=True, eq=False)
class Fingerprint:
    dataset: str | None
    written: bytes


def differ(one: Fingerprint | None, other: Fingerprint | None) -> bool:
    """None is a test that is not there. The order of keys makes no difference."""
    if one is None or other is None:
        return one is not other
    if one.dataset != other.dataset:
        return True
    return one.written != other.written and canonical(loads(one.written)) != canonical(loads(other.written))


def _evaluations_named(value: Json) -> set[str]:
    """By a test or a dataset, or any `expect` within it."""
    if isinstance(value, list):
        return set().union(*map(_evaluations_named, value))
    if not isinstance(value, dict):
        return set()
    own = value.get("evaluations")
    names = {name for name in own if isinstance(name, str)} if isinstance(own, list) else set()
    return names.union(*(_evaluations_named(value.get(key)) for key in ("turns", "expect")))


def _digest(value: Json) -> str:
    return sha256(canonical(value)).hexdigest()


def fingerprints(suite_part: bytes, ignoring: Collection[str] = ()) -> dict[str, Fingerprint]:
    """Of each test and case, with the evaluations that it uses."""
    suite = loads(suite_part)
    evaluations = {each["name"]: _digest(each) for each in suite.get("evaluations", ())}

    def with_evaluations(entry: JsonObject) -> Json:
        named = sorted(_evaluations_named(entry) & evaluations.keys()) if evaluations else []
        kept = {key: value for key, value in entry.items() if key not in ignoring} if ignoring else entry
        return [kept, [evaluations[name] for name in named]]

    found = {test["name"]: Fingerprint(None, dumps(with_evaluations(test))) for test in suite.get("tests", ())}
    for dataset in suite.get("datasets", ()):
        cases = dataset.pop("cases", ())
        shared = _digest(with_evaluations(dataset))
        for case in cases:
            written = dumps([shared, case.get("variables", {}), case.get("expected", {})])
            found[case_name(dataset["name"], case["name"])] = Fingerprint(dataset["name"], written)
    return found


_NOT_PLAYED = frozenset({"folder", "description", "repeat", "min_pass_rate", "min_case_rate", "report_only"})


def shared_tests(before: bytes, after: bytes) -> set[str]:
    """The tests and cases of which a trial is played and graded alike in both suites.

    A rewritten one is not among them: the earlier agent may well fail it, and that would offset a drop elsewhere.
    """
    old = fingerprints(before, _NOT_PLAYED)
    new = old if before == after else fingerprints(after, _NOT_PLAYED)
    return {name for name, each in new.items() if not differ(old.get(name), each)}


def questions(suite_part: bytes) -> dict[str, bytes]:
    """For each test and case, a digest of what one trial of it plays and checks."""
    found = fingerprints(suite_part, _NOT_PLAYED)
    return {name: sha256(canonical(loads(each.written))).digest() for name, each in found.items()}
