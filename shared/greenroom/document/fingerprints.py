"""Telling whether two runs put the same question under the same name."""

from dataclasses import dataclass
from hashlib import sha256

from greenroom.core.jsons import Json, JsonObject, loads
from greenroom.document.datasets import case_name
from greenroom.document.snapshot import canonical


@dataclass(frozen=True, slots=True)
class Fingerprint:
    dataset: str | None
    digest: bytes


def _evaluations_named(value: Json) -> set[str]:
    """By a test or a dataset, or any `expect` within it."""
    if isinstance(value, list):
        return set().union(*map(_evaluations_named, value))
    if not isinstance(value, dict):
        return set()
    own = value.get("evaluations")
    names = {name for name in own if isinstance(name, str)} if isinstance(own, list) else set()
    return names.union(*(_evaluations_named(value.get(key)) for key in ("turns", "expect")))


def fingerprints(suite_part: bytes) -> dict[str, Fingerprint]:
    """Of each test and case, with the evaluations that it uses."""
    suite = loads(suite_part)
    evaluations = {each["name"]: sha256(canonical(each)).hexdigest() for each in suite.get("evaluations", ())}

    def digest(entry: JsonObject) -> bytes:
        return sha256(
            canonical([entry, [evaluations.get(name) for name in sorted(_evaluations_named(entry))]])
        ).digest()

    found = {test["name"]: Fingerprint(None, digest(test)) for test in suite.get("tests", ())}
    for dataset in suite.get("datasets", ()):
        cases = dataset.pop("cases", ())
        shared = digest(dataset)
        for case in cases:
            written = canonical([case.get("variables", {}), case.get("expected", {})])
            found[case_name(dataset["name"], case["name"])] = Fingerprint(
                dataset["name"], sha256(shared + written).digest()
            )
    return found
