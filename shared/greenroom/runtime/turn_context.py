"""The state of an agent in one conversation, and the values that its templates can read there."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from greenroom.core.json_values import ABSENT, value_at
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.messages import Message, ToolMessage, UserMessage, to_wire
from greenroom.core.notes import Note
from greenroom.core.redaction import PLACEHOLDER, Redactor
from greenroom.core.transcript import Reply, Trace
from greenroom.core.usage import Usage
from greenroom.document.agent.agent import Agent
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.document.base.templates import TemplateError, Variables, render_text
from greenroom.document.validation.streaming import why_streams_wait
from greenroom.runtime.cache_hints import ProductionCaching, TrialCaching
from greenroom.runtime.conversation import Conversation
from greenroom.runtime.model import Model
from greenroom.runtime.reply_stream import PieceListener, ReplyStream


@dataclass
class TurnContext:
    agent: Agent
    conversation: Conversation
    clock: Callable[[], datetime]
    model: Model
    variables: Variables
    host_variables: Variables
    """The variables that may fill in a URL's host: never a message's."""
    stops_at: str | None = None
    """A tool that is never run. The turn ends with the round in which it is called."""
    open_model: Callable[[ModelSettings], Model] | None = None
    """Opens the model that judges a guardrail's criterion."""
    qualify_judge: Callable[[ModelSettings], Awaitable[None]] | None = None
    """Raises CouldNotRun if that model is unfit to judge. Only a trial has it: production never waits for it."""
    after_callers_tools: Callable[[], Awaitable[None]] | None = None
    """Called when mocks have answered tools that the caller runs, where production would have stored the turn."""
    stream: ReplyStream | None = None
    """Is sent the replies as they are written. `stream_to` sets it."""
    caching: ProductionCaching | TrialCaching = field(default_factory=ProductionCaching)
    """Says which beginnings of each request will be sent again."""
    history: list[Message] = field(default_factory=list)
    """What the model is sent after the system prompt. Change it through the methods, which update the trace."""
    trace: Trace = field(init=False)
    unscreened: list[int] = field(init=False, default_factory=list)
    """The positions in `history` of user messages that a test or a caller gave, until the guardrails have seen them."""
    held_replies: list[Reply] = field(init=False, default_factory=list)
    """The replies of a turn that was cut short before the output guardrails saw them. They are never delivered."""
    opens_with_greeting: bool = field(init=False, default=False)
    """Whether the turn's replies begin with the `first_message`, as only those of production do."""

    def __post_init__(self) -> None:
        self.trace = Trace(self.agent.model_as_traced, to_wire(self.agent.offered_tools), to_wire(self.history))

    @property
    def usage(self) -> Usage:
        return self.trace.usage

    def stream_to(self, listener: PieceListener, redactor: Redactor) -> None:
        """Have the next turn tell `listener` its replies as they are written, unless the agent needs them whole."""
        if not why_streams_wait(self.agent):
            self.stream = ReplyStream(listener, redactor, self.conversation.id)

    def add(self, message: Message, *, screened: bool = False) -> None:
        if isinstance(message, UserMessage) and not screened:
            self.unscreened.append(len(self.history))
        self.history.append(message)
        self.trace.messages.append(message.wire)

    def replace_text(self, position: int, text: str) -> None:
        """Put other text in place of a message that a guardrail blocked."""
        blocked, from_end = self.history[position], position - len(self.history)
        self.history[position] = replace(blocked, text=text)
        # A masked copy in the trace is what the model was really sent, so it stays.
        if self.trace.messages[from_end] is blocked.wire:
            self.trace.messages[from_end] = self.history[position].wire

    def set_note(self, position: int, note: Note) -> None:
        if isinstance(message := self.history[position], UserMessage):
            self.history[position] = UserMessage(message.text, note)
        elif isinstance(message, ToolMessage):
            self.history[position] = ToolMessage(message.call_id, message.text, note)

    def start_over(self, conversation: Conversation) -> None:
        """Go on in a new conversation with an empty history. The trace keeps the messages of both."""
        self.conversation, self.history, self.unscreened = conversation, [], []

    def new_call_id(self, position: int) -> str:
        """Return an id for the call at this position of the next message."""
        # Nine letters and digits is the one shape of id that every provider takes.
        return f"c{len(self.history) % 100_000:05d}{position % 1000:03d}"

    def now(self) -> datetime:
        moment = self.clock()
        return moment.astimezone(ZoneInfo(self.agent.timezone)) if self.agent.timezone else moment

    def written_prompt(self) -> str:
        """Return the agent's `system_prompt`, filled in, without what `context` adds to it."""
        return render_text(self.agent.system_prompt, TemplateScope(self))


SUPPLIED: dict[str, Callable[[TurnContext], str]] = {
    "system__time": lambda context: f"{context.now():%A, %H:%M %d %B %Y}",
    "system__time_utc": lambda context: context.now().astimezone(UTC).isoformat(timespec="seconds"),
    "system__timezone": lambda context: context.agent.timezone or "UTC",
    "system__conversation_id": lambda context: context.conversation.id,
}
"""Variables that are filled in where their value is null."""


def placeholder(secret: str) -> str:
    return PLACEHOLDER + secret


def _or_null(value: Json) -> Json:
    return None if value is ABSENT else value


def _field_or_attribute(owner: JsonObject, path: str) -> Json:
    if not path:
        return owner
    return _or_null(value_at(owner if path.partition(".")[0] in owner else owner["attributes"], path))


@dataclass(slots=True)  # Not frozen: it is built very often, and freezing triples the cost.
class TemplateScope:
    """Resolves a template's paths."""

    context: TurnContext
    args: JsonObject = field(default_factory=dict)
    steps: JsonObject = field(default_factory=dict)
    failed_steps: set[str] = field(default_factory=set)
    secret: Callable[[str], str] = placeholder
    tokens: dict[str, str] = field(default_factory=dict, repr=False)
    """Real step tokens, by their step's id. `steps` holds only their placeholders."""

    def __call__(self, path: str) -> Json:
        root, _, rest = path.partition(".")
        match root:
            case "args":
                return _or_null(value_at(self.args, rest)) if rest else self.args
            case "steps":
                return self._step_output(rest)
            case "contact":
                return _field_or_attribute(self.context.conversation.contact.as_json(), rest)
            case "conversation":
                return _field_or_attribute(self.context.conversation.as_json(), rest)
            case "now":
                return self.context.now().isoformat(timespec="seconds")
            case "secrets":
                return self.secret(rest)
        value = self.context.variables(path)
        return SUPPLIED[path](self.context) if value is None and path in SUPPLIED else value

    def _step_output(self, path: str) -> Json:
        step, _, rest = path.partition(".")
        value = value_at(self.steps, f"{step}.{rest.lower()}" if rest.startswith("headers.") else path)
        if value is ABSENT and step not in self.failed_steps and rest != "error":
            raise TemplateError(f"The output of the step `{step}` has no `{rest}`.")
        return _or_null(value)
