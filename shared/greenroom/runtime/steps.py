"""Builds a step's input from its templates, ready for a World to carry out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar
from uuid import NAMESPACE_URL, uuid5

from greenroom.core.errors import BadInput
from greenroom.core.json_values import ABSENT, value_at
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.parsing import Parsed
from greenroom.core.transcript import PlayedStep, Turn
from greenroom.document.agent import actions
from greenroom.document.agent.tools import Step, Tool
from greenroom.document.base.faults import validate_as
from greenroom.document.base.strict import Strict
from greenroom.document.base.templates import (
    TemplateError,
    is_placeholder,
    paths_in,
    render,
    render_headers,
    render_url,
    url_origin,
)
from greenroom.runtime.turn_context import TemplateScope, TurnContext

S = TypeVar("S", bound=Strict)


def _without_absent(template: Json, args: JsonObject) -> Json:
    def is_absent(item: Json) -> bool:
        path = paths_in(item)[0] if isinstance(item, str) and is_placeholder(item) else ""
        return path.startswith("args.") and value_at(args, path.removeprefix("args.")) is ABSENT

    if not isinstance(template, dict):
        return template
    return {key: _without_absent(item, args) for key, item in template.items() if not is_absent(item)}


def _render_input(step: Step, scope: TemplateScope) -> JsonObject:
    if step.action != actions.HTTP:
        plain: JsonObject = render(step.input, scope)
        return plain
    host_variables = scope.context.host_variables
    url_origin(step.input["url"], host_variables)
    built: JsonObject = {"method": "GET"}
    for key, template in step.input.items():
        if key == "url":
            built[key] = render_url(template, scope, host_variables)
        elif key in ("query", "body", "form") and step.input.get("omit_absent") is True:
            built[key] = render(_without_absent(template, scope.args), scope)
        else:
            built[key] = render_headers(template, scope) if key == "headers" else render(template, scope)
    built["method"] = str(built["method"]).upper()
    return built


def _validate_input(action: str, built: JsonObject) -> Strict | None:
    model = actions.action_named(action).input
    try:
        return validate_as(model, Parsed(built)) if model else None
    except BadInput as error:
        raise TemplateError(error.detail) from None


@dataclass(frozen=True, slots=True)
class BuiltStep:
    """A step that is ready to happen. Its secrets and step tokens are placeholders until `with_secrets`."""

    tool: Tool
    step: Step
    scope: TemplateScope
    turn: Turn
    played: PlayedStep
    input: JsonObject
    typed: Strict | None

    @property
    def action(self) -> str:
        return self.step.action

    @property
    def context(self) -> TurnContext:
        return self.scope.context

    @property
    def origin(self) -> str | None:
        return self.context.agent.origin_for(self.step, self.context.host_variables)

    @property
    def idempotency_key(self) -> str:
        """A key that names this step of this turn of this conversation, and no other. Read it while the step plays."""
        position = sum(len(call.steps) for call in self.turn.tool_calls)
        return str(uuid5(NAMESPACE_URL, f"greenroom:{self.context.conversation.id}/{self.turn.number}/{position}"))

    def input_as(self, model: type[S]) -> S:
        assert isinstance(self.typed, model)
        return self.typed

    def with_secrets(self, reveal: Callable[[str], str]) -> "BuiltStep":
        steps = self.scope.steps
        with_tokens = {step: steps[step] | {"token": token} for step, token in self.scope.tokens.items()}
        scope = replace(self.scope, secret=reveal, steps=steps | with_tokens)
        built = _render_input(self.step, scope)
        return replace(self, scope=scope, input=built, typed=_validate_input(self.action, built))


def _addressee(typed: Strict | None, contact_id: str) -> str | None:
    if isinstance(typed, actions.Message):
        return "contact" if typed.to in (None, contact_id) else typed.to
    if isinstance(typed, actions.Transfer):
        return typed.to
    return "contact" if isinstance(typed, actions.Menu) else None


def step_name(tool: Tool, step: Step) -> str:
    position = next(n for n, each in enumerate(tool.steps, 1) if each is step)
    return f"step {f'`{step.id}`' if step.id else position} ({step.action}) of the tool `{tool.name}`"


def build_step(tool: Tool, step: Step, scope: TemplateScope, turn: Turn) -> BuiltStep:
    """Fill in the step's templates, or raise TemplateError."""
    built = _render_input(step, scope)
    typed = _validate_input(step.action, built)
    played = PlayedStep(step.id, step.action, built, _addressee(typed, scope.context.conversation.contact.id))
    return BuiltStep(tool=tool, step=step, scope=scope, turn=turn, played=played, input=built, typed=typed)
