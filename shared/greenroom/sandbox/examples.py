"""The output of an offered mock: the least that lets the rest of its tool be built."""

from collections.abc import Iterator

from greenroom.core.jsons import Json, JsonObject
from greenroom.core.paths import strings_in
from greenroom.document.agent.actions import HTTP
from greenroom.document.agent.tools import Step, Tool
from greenroom.document.base.templates import paths_in


def _paths_read(tool: Tool, step: Step) -> Iterator[list[str]]:
    """A mock for a step with no id also answers the tool's other steps of that action."""
    answered = {each.id for each in tool.steps if each.action == step.action and step.id in (None, each.id)}
    for _, template in strings_in([tool.result, *(each.input for each in tool.steps)]):
        for path in paths_in(template):
            match path.split("."):
                case ["steps", name, *rest] if name in answered and rest and rest != ["error"]:
                    yield rest


def _holding(paths: list[list[str]]) -> Json:
    heads = dict.fromkeys(path[0] for path in paths if path)
    value = {head: _holding([path[1:] for path in paths if path[:1] == [head]]) for head in heads}
    return [value["0"]] if list(value) == ["0"] else value or "example"


def example_output(tool: Tool, step: Step) -> Json:
    paths = list(_paths_read(tool, step))
    if step.action != HTTP:
        return _holding(paths) if paths else {}
    headers = {".".join(path[1:]): "example" for path in paths if path[0] == "headers" and path[1:]}
    in_data = [path[1:] for path in paths if path[0] == "data" and path[1:]]
    output: JsonObject = {"status": 200, "data": _holding(in_data) if in_data else {}}
    return output | {"headers": headers} if headers else output
