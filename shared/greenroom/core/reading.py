"""Reading what a caller sent, as JSON or YAML. What a lenient reader would drop or alter is reported."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from greenroom.core import limits
from greenroom.core.errors import BadInput, Fault, pointer_to
from greenroom.core.jsons import Json, JsonObject, dumps
from greenroom.core.paths import deeper_than

_MOST_YAML_VALUES = 2_000_000


@dataclass(frozen=True, slots=True)
class Parsed:
    """`faults` are the duplicate keys, kept so that they are reported along with everything else."""

    value: Json
    faults: tuple[Fault, ...] = ()
    size: int = 0
    """About how many bytes it was written in."""

    @classmethod
    def of(cls, value: Json) -> "Parsed":
        """A value that arrived inside another."""
        return cls(value, size=len(dumps(value)))


def _refuse(code: str, message: str) -> NoReturn:
    raise BadInput(code, [Fault("", message)]) from None


def _too_deep() -> NoReturn:
    _refuse("too_deep", f"The body is nested more than {limits.NESTING} levels deep, which is the limit.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a number that JSON can hold")
    return number


def _duplicates(value: Json, repeated: dict[int, list[str]], *place: str | int) -> Iterator[Fault]:
    for key in repeated.get(id(value), ()):
        yield Fault(pointer_to(*place, key), f"The key `{key}` is given twice, so one value would be lost.")
    for part, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _duplicates(item, repeated, *place, part)


def read_json(body: bytes) -> Parsed:
    repeated: dict[int, list[str]] = {}
    alive = []  # An id names an object only while it lives.

    def make_object(pairs: list[tuple[str, Json]]) -> JsonObject:
        made = dict(pairs)
        if len(made) < len(pairs):
            repeated[id(made)] = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
            alive.append(made)
        return made

    try:
        value = json.loads(body, object_pairs_hook=make_object, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        _too_deep()
    except json.JSONDecodeError as error:
        _refuse("invalid_json", f"The body is not JSON: {error.msg}, at line {error.lineno}, column {error.colno}.")
    except UnicodeDecodeError as error:
        _refuse("invalid_json", f"The body is not UTF-8 text (see byte {error.start}). Save the file as UTF-8.")
    except ValueError as error:
        _refuse("invalid_json", f"The body is not JSON: {error}.")
    if deeper_than(value, limits.NESTING):
        _too_deep()
    return Parsed(value, tuple(_duplicates(value, repeated)) if repeated else (), len(body))


def read_yaml(body: bytes) -> Parsed:
    """YAML 1.2, as the JSON that it stands for: `no` and dates stay text, and aliases are written out."""
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class Constructor(SafeConstructor):
        pass

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", Constructor.construct_yaml_str)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = Constructor
    budget = iter(range(_MOST_YAML_VALUES))

    def plain(value: object, *place: str | int) -> Json:
        if len(place) > limits.NESTING:
            _too_deep()
        if next(budget, None) is None:
            _refuse("invalid_yaml", f"With its aliases written out, the body has over {_MOST_YAML_VALUES:,} values.")
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: plain(item, *place, key) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item, *place, index) for index, item in enumerate(value)]
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        raise BadInput(
            "invalid_yaml", [Fault(pointer_to(*place), "JSON cannot hold this. Put it, or its keys, in quotes.")]
        )

    try:
        return Parsed.of(plain(reader.load(body)))
    except RecursionError:
        _too_deep()
    except (YAMLError, ValueError, TypeError) as error:
        # The library's own message quotes the line and the values, which may be a header's.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "unreadable text"
        where = f", at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        _refuse("invalid_yaml", f"The body is not YAML: {problem.partition(' with value')[0]}{where}.")
