"""Parameter rules as matchers, and tool mocks as mocks."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Self
from unicodedata import normalize

from pydantic import model_validator

from greenroom.api.convai.wire import Wire, at, refuse
from greenroom.core.jsons import Json, JsonObject, as_text, loads
from greenroom.document.base.schemas import path_objection
from greenroom.document.base.strict import Text
from greenroom.document.checks.matchers import Pattern

_PREFIX = re.compile(r"^(body|request_body|query|query_params|path_params)\.")
_NEEDS = {"exact": "expected_value", "regex": "pattern", "llm": "description"}


@dataclass(frozen=True, slots=True)
class Target:
    """A tool, as a test that names its id sees it."""

    name: str
    parameters: JsonObject = field(default_factory=dict)
    shared_mocks: Sequence[JsonObject] = ()
    implied: JsonObject = field(default_factory=dict)
    """Matchers that tell its calls from those of another tool that became the same built-in one."""


class Eval(Wire):
    type: Literal["exact", "regex", "llm", "anything"]
    expected_value: str | None = None
    pattern: Pattern | None = None
    description: Text | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type in _NEEDS and getattr(self, _NEEDS[self.type]) is None:
            raise ValueError(f"A rule of the type `{self.type}` needs `{_NEEDS[self.type]}`")
        return self


class Rule(Wire):
    path: Text
    eval: Eval


class ToolMock(Wire):
    mock_result: str
    parameter_conditions: list[Rule] = []
    is_error: bool = False


def any_of(texts: Sequence[str]) -> JsonObject:
    """A matcher for a value that, written as text, is one of these."""
    return {"regex": rf"(?-i)\A(?:{'|'.join(re.escape(normalize('NFC', text)) for text in dict.fromkeys(texts))})\Z"}


def _argument(path: str, tool: Target) -> str:
    if tool.name == "transfer" and path in ("transfer_number", "phone_number", "agent_id"):
        return "to"
    return path if tool.parameters and not path_objection(tool.parameters, path) else _PREFIX.sub("", path)


def _declared_type(schema: Json, path: str) -> Json:
    if whole := at(schema, "properties", path, "type"):
        return whole
    for part in path.split("."):
        schema = at(schema, "properties", part) or at(schema, "items")
    return at(schema, "type")


def _exactly(text: str, declared: Json) -> JsonObject:
    """The expected value is always a string, so the argument's own type says what else it can spell."""
    types, spellings = declared if isinstance(declared, list) else [declared], [text]
    with suppress(ValueError, OverflowError):
        value = loads(text.lower() if "boolean" in types else text)
        if isinstance(value, dict | list) and ("object" in types or "array" in types):
            return {"equals": value}
        if isinstance(value, bool):
            spellings.append(as_text(value))
        elif isinstance(value, int | float) and ("number" in types or "integer" in types):
            spellings += [as_text(each) for each in (int(value), float(value)) if each == value]
    return any_of(spellings)


def matchers(rules: Sequence[Rule], tool: Target, pointer: str) -> JsonObject:
    made: JsonObject = {}
    for number, rule in enumerate(rules):
        path, wanted = _argument(rule.path, tool), rule.eval
        if path in made:
            refuse(f"{pointer}/{number}/path", f"Another rule is about `{path}`. Greenroom takes one for each path.")
        match wanted.type:
            case "exact":
                made[path] = _exactly(wanted.expected_value or "", _declared_type(tool.parameters, path))
            case "regex":
                made[path] = {"regex": wanted.pattern}
            case "llm":
                made[path] = {"judge": wanted.description}
            case "anything":
                made[path] = {"present": True}
    return made


def mocks(sent: Sequence[ToolMock], tool: Target, pointer: str) -> list[JsonObject]:
    made = []
    for number, mock in enumerate(sent):
        place = f"{pointer}/{number}/parameter_conditions"
        if any(rule.eval.type == "llm" for rule in mock.parameter_conditions):
            refuse(place, "A mock's condition cannot have the type `llm`. Use `exact`, `regex` or `anything`.")
        result = {"error": mock.mock_result.strip() or "Error"} if mock.is_error else {"output": mock.mock_result}
        made.append({"tool": tool.name, "when": matchers(mock.parameter_conditions, tool, place), **result})
    return made
