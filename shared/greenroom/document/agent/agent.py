"""`Agent` is the part of a document that production needs: everything but the suite."""

from functools import cache, cached_property
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from greenroom.core.errors import did_you_mean
from greenroom.core.jsons import JsonObject
from greenroom.core.messages import OfferedTool
from greenroom.core.origins import origin_of
from greenroom.document.agent.actions import HTTP, ConversationSearch, Headers, action_named
from greenroom.document.agent.guardrails import Guardrails
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.document.agent.remote import Remote
from greenroom.document.agent.tools import BUILTIN_TOOLS, BuiltinName, McpServer, Step, Tool
from greenroom.document.base.schemas import ObjectSchema, Schema
from greenroom.document.base.strict import Address, Label, Strict, Text
from greenroom.document.base.templates import TemplateError, Variables, host_paths, url_origin


@cache
def _zones() -> set[str]:
    # `localtime` would be another zone on each machine.
    return available_timezones() - {"localtime"}


def _zone(name: str) -> str:
    if name not in _zones():
        raise ValueError(f"Not an IANA time zone, such as America/Sao_Paulo.{did_you_mean(name, sorted(_zones()))}")
    return name


class Host(Strict):
    """The integrator's own platform, which carries out delegated actions."""

    url: Address = Field(title="URL")
    """Each delegated action is sent to this address, in a signed POST."""
    headers: Headers = Field(default_factory=dict)
    """These are sent with each call to the host. They may use secrets."""


class Limits(Strict):
    turn_seconds: float = Field(120, gt=0, le=1500, title="Most seconds for a turn")
    """A turn is stopped after this many seconds. A step may take whatever is left of them."""
    tool_rounds: int = Field(30, ge=1, le=200, title="Most tool rounds")
    """The model may call tools this many times over in one turn."""


class Agent(Strict):
    json_schema: str | None = Field(None, alias="$schema", title="Schema address")
    """An editor finds this document's JSON Schema at this address."""
    description: str | None = None
    """This is a note for people. The model never sees it."""
    remote: Remote | None = Field(None, title="Remote agent")
    """A remote agent runs in your own code or platform. It takes the place of a model."""
    model: ModelSettings | None = Field(None, validate_default=True)
    """This model answers contacts. It is required, unless the agent is remote."""
    judge_model: ModelSettings | None = Field(None, title="Judge")
    """This model grades written criteria. By default, the agent's own model does. A remote agent needs one for judged
    tests and criterion guardrails."""
    user_model: ModelSettings | None = Field(None, title="Simulated user")
    """This model plays the user in a simulation. By default, the agent's own model does. A remote agent needs one for
    simulations."""
    system_prompt: str = ""
    """These are the model's instructions. Write `{{ name }}` for a variable. Filters and conditions, such as `{% if
    %}`, are refused."""
    user_prompt: Text | None = None
    """Each case of a dataset sends this message. Production never uses it."""
    first_message: Text | None = None
    """This greeting opens each conversation."""
    context: bool = Field(True, title="Tell the model the time and the contact")
    """The model is told the current time and the contact's details, unless this is turned off."""
    timezone: Annotated[str, AfterValidator(_zone)] | None = Field(None, title="Time zone")
    """The agent tells the time in this IANA zone, such as `America/Sao_Paulo`. It is UTC by default."""
    variables: JsonObject = Field(default_factory=dict)
    """These are the default values of the variables that prompts and tools use."""
    environments: dict[Label, JsonObject] = Field(default_factory=dict)
    """Each environment, such as staging, is a named set of variables that override the defaults."""
    tools: list[Tool] = Field(default_factory=list, max_length=1000)
    """The model can call these to look things up and to act."""
    builtin_tools: list[BuiltinName] = Field(default_factory=list, title="Built-in tools")
    """These tools need no steps, and are never mocked."""
    mcp_servers: list[McpServer] = Field(default_factory=list, title="MCP servers")
    """The model is also offered the pinned tools of these servers."""
    output_schema: ObjectSchema | None = Field(None, title="Structured output")
    """The model's final answer must be a JSON object that fits this JSON Schema. It may have no outside `$ref`."""
    guardrails: Guardrails = Guardrails()
    """These block or mask text in the contact's messages and in the agent's replies."""
    host: Host | None = None
    """The host is your own platform, which carries out delegated actions."""
    limits: Limits = Limits()
    """These limit how long one turn can go on."""

    @field_validator("model")
    @classmethod
    def _model_or_remote(cls, model: ModelSettings | None, info: ValidationInfo) -> ModelSettings | None:
        # A `remote` that was refused is missing from the data, and has its own fault already.
        has_remote = info.data.get("remote", "refused") is not None
        if model is None and not has_remote:
            raise PydanticKnownError("missing")
        if model and has_remote:
            raise ValueError("Give `model` or `remote`, not both. A remote's judge goes in `judge_model`")
        return model

    @cached_property
    def output(self) -> Schema | None:
        return None if self.output_schema is None else Schema(self.output_schema)

    @cached_property
    def toolbox(self) -> dict[str, Tool]:
        """Every tool that the model is offered, by name."""
        pinned = [tool for server in self.mcp_servers for tool in server.as_tools()]
        return {tool.name: tool for tool in (*self.tools, *map(BUILTIN_TOOLS.__getitem__, self.builtin_tools), *pinned)}

    @cached_property
    def offered_tools(self) -> list[OfferedTool]:
        return [
            OfferedTool(tool.name, tool.description, {"type": "object"} | tool.parameters)
            for tool in self.toolbox.values()
        ]

    @cached_property
    def tools_real_in_tests(self) -> list[str]:
        return [name for name, tool in self.toolbox.items() if tool.real_in_tests]

    @cached_property
    def searches_messages(self) -> bool:
        """Whether a step of one of its tools searches stored messages."""
        inputs = (action_named(step.action).input for tool in self.tools for step in tool.steps)
        return any(each and issubclass(each, ConversationSearch) for each in inputs)

    @cached_property
    def model_as_traced(self) -> JsonObject:
        if self.remote:
            return {"name": "remote", "revision": self.remote.revision}
        assert self.model
        return self.model.as_traced

    def variables_in(self, environment: str | None = None) -> Variables:
        defaults = Variables((self.variables,))
        return defaults.under(self.environments.get(environment, {})) if environment else defaults

    @cached_property
    def _mcp_servers_by_name(self) -> dict[str, McpServer]:
        return {server.name: server for server in self.mcp_servers}

    def mcp_server(self, name: str) -> McpServer | None:
        return self._mcp_servers_by_name.get(name)

    def origin_for(self, step: Step, host_variables: Variables) -> str | None:
        """Return the origin that a step sends to, if any.

        Raises TemplateError if a variable in its host has no value.
        """
        goes_to = action_named(step.action).goes_to
        if goes_to == "url":
            return url_origin(step.input["url"], host_variables)
        target = self.host if goes_to == "host" else self.mcp_server(step.input["server"]) if goes_to else None
        return origin_of(target.url) if target else None

    def origins_for(self, step: Step) -> frozenset[str]:
        """Return every origin that the step can send to, with the default variables and in each environment."""
        origins = set()
        varies = step.action == HTTP and any(host_paths(step.input["url"]))
        for environment in (None, *self.environments) if varies else (None,):
            try:
                origins.add(self.origin_for(step, self.variables_in(environment)))
            except TemplateError:
                continue
        return frozenset(filter(None, origins))
