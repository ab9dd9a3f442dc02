"""Makes up the output of a suggested mock, with just the fields that its tool's templates read."""

from collections.abc import Iterator

from greenroom.core.json_values import strings_in
from greenroom.core.jsons import Json, JsonObject
from greenroom.document.agent.actions import HTTP
from greenroom.document.agent.tools import Step, Tool
from greenroom.document.base.templates import paths_in


def _paths_read(tool: Tool, step: Step) -> Iterator[list[str]]:
    """Yield the paths that templates read from the step, or from every step of its action if it has no id."""
    answered = {each.id for each in tool.steps if each.action == step.action and step.id in (None, each.id)}
    for _, template in strings_in([tool.result, *(each.input for each in tool.steps)]):
        for path in paths_in(template):
            match path.split("."):
                case ["steps", name, *rest] if name in answered and rest and rest != ["error"]:
                    yield rest


def _value_with_paths(paths: list[list[str]]) -> Json:
    heads = dict.fromkeys(path[0] for path in paths if path)
    value = {head: _value_with_paths([path[1:] for path in paths if path[:1] == [head]]) for head in heads}
    return [value["0"]] if list(value) == ["0"] else value or "example"


def example_output(tool: Tool, step: Step) -> Json:
    paths = list(_paths_read(tool, step))
    if step.action != HTTP:
        return _value_with_paths(paths) if paths else {}
    headers = {".".join(path[1:]): "example" for path in paths if path[0] == "headers" and path[1:]}
    in_data = [path[1:] for path in paths if path[0] == "data" and path[1:]]
    output: JsonObject = {"status": 200, "data": _value_with_paths(in_data) if in_data else {}}
    return output | {"headers": headers} if headers else output
