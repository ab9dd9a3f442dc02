"""Turns the "live simple" cases of the Berkeley Function Calling Leaderboard into `tool_call` tests.

The cases are the Gorilla project's (github.com/ShishirPatil/gorilla, Apache-2.0). They are read from beside the
checkout, and are no part of it. An answer lists the accepted values of each argument, where "" means left out.
"""

import copy
import json
import re
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path

CASES = Path(__file__).resolve().parents[3] / "shared" / "data" / "bfcl-live-simple.jsonl"
ANSWERS = CASES.with_stem("bfcl-live-simple-answers")

_TYPES = {"dict": "object", "float": "number"}


@dataclass(frozen=True)
class Case:
    name: str
    instructions: str
    request: str
    tool: dict
    accepted: dict

    def test(self):
        return {
            "name": self.name,
            "type": "tool_call",
            "variables": {"case": self.name, "instructions": self.instructions},
            "history": [{"role": "user", "text": self.request}],
            "tool": self.tool["name"],
            "args": {".".join(map(str, path)): matcher for path, matcher in _matchers(self.accepted)},
        }

    def arguments(self, choice):
        """Return accepted arguments: the first accepted value of each for `choice` 0, and the last for -1."""
        return _choose_arguments(self.accepted, choice)

    def altered(self):
        """Return arguments of which one is not accepted, and its path. Returns None if no argument is required."""
        arguments = self.arguments(0)
        paths = [path for path, matcher in _matchers(self.accepted) if "present" not in matcher]
        if not paths:
            return None
        path = paths[len(self.request) % len(paths)]
        schema = reduce(_schema_under, path, self.tool["parameters"])
        holder, accepted = reduce(getitem, path[:-1], arguments), dict(_leaves(self.accepted))[path]
        holder[path[-1]] = next(each for each in _other_values(holder[path[-1]], schema) if each not in accepted)
        return arguments, ".".join(map(str, path))


def _schema_under(schema, part):
    return schema.get("items", {}) if isinstance(part, int) else schema.get("properties", {}).get(part, {})


def _other_values(value, schema):
    """Yield other values, first those that still fit the schema, so that only the matcher can object."""
    if isinstance(value, list):
        yield value + value[:1]
        yield ["other"]
    yield from schema.get("enum", ())
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield value + 1
    yield f"{value}x"


def _is_nested(value):
    return bool(value) and isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _choose_arguments(accepted, choice):
    def plain(value):
        if isinstance(value, dict):
            return _choose_arguments(value, choice)
        return list(map(plain, value)) if _is_nested(value) else copy.deepcopy(value)

    picked = {name: (values or [[]])[choice] for name, values in accepted.items()}
    return {name: plain(value) for name, value in picked.items() if value != ""}


def _leaves(accepted, under=()):
    for name, values in accepted.items():
        match values:
            case [dict(inner)] if inner:
                yield from _leaves(inner, (*under, name))
            case [items] if _is_nested(items):
                for number, inner in enumerate(items):
                    yield from _leaves(inner, (*under, name, number))
                yield (*under, name, len(items)), [""]
            case _:
                yield (*under, name), values or [[]]


def _matchers(accepted):
    """Yield each argument's path and matcher. No matcher says "absent, or one of these", so that is not checked."""
    for path, values in _leaves(accepted):
        if values == [""]:
            yield path, {"present": False}
        elif "" in values:
            continue
        elif len(values) == 1:
            yield path, {"equals": values[0]}
        else:
            texts = [
                each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, separators=(",", ":"))
                for each in values
            ]
            yield path, {"regex": rf"\A(?:{'|'.join(map(re.escape, texts))})\Z"}


def _json_schema(schema):
    converted = {key: value for key, value in schema.items() if (key, value) != ("type", "any")}
    if "type" in converted:
        converted["type"] = _TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        converted["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    if schema.get("type") == "array" and "enum" in schema:
        # The cases put the choices for an array's items on the array.
        converted["items"]["enum"] = converted.pop("enum")
    if "default" in schema and schema["default"] is None and "type" in converted:
        converted["type"] = [converted["type"], "null"]
    if "enum" in converted and "default" in schema and schema["default"] not in converted["enum"]:
        # A default is accepted even where it is not among the choices.
        converted["enum"] = [*converted["enum"], schema["default"]]
    return converted


def read_cases():
    def lines(file):
        return map(json.loads, file.read_bytes().splitlines())

    cases = []
    for case, answer in zip(lines(CASES), lines(ANSWERS), strict=True):
        (function,), (accepted,) = case["function"], answer["ground_truth"][0].values()
        said = {message["role"]: message["content"] for message in case["question"][0]}
        tool = function | {"name": function["name"].replace(".", "_")}
        tool["parameters"] = _json_schema(function["parameters"])
        cases.append(Case(case["id"], said.get("system", ""), said["user"], tool, accepted))
    return cases


def documents(cases, model):
    """Return a few agents that hold all the cases. One will not do, since cases define one tool name differently."""
    agents = []
    for case in cases:
        name = case.tool["name"]
        agent = next((each for each in agents if each["tools"].get(name, case.tool) == case.tool), None)
        if agent is None:
            agents.append(agent := {"tools": {}, "tests": []})
        agent["tools"][name] = case.tool
        agent["tests"].append(case.test())
    shared = {"model": model, "system_prompt": "{{ case }}\n{{ instructions }}"}
    return [shared | agent | {"tools": list(agent["tools"].values())} for agent in agents]
