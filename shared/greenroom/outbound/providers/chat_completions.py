"""The adapter for chat completions, which OpenAI and most other providers speak. It does not use litellm."""

from greenroom.core.jsons import JsonObject
from greenroom.core.messages import AssistantMessage, to_wire
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound.adapters import (
    ProviderRequest,
    encode,
    headers_of,
    is_openai,
    model_of,
    url_of,
    with_extra_body,
)
from greenroom.outbound.completions import first_choice
from greenroom.outbound.prompt_cache import PromptCache
from greenroom.outbound.providers.inline_reasoning import ECHO_NAME, join_reasoning, split_reasoning
from greenroom.outbound.providers.strict_messages import fit_messages
from greenroom.outbound.structured import named_format
from greenroom.runtime.model import ModelRequest


class ChatCompletionsAdapter:
    def __init__(self, settings: ModelSettings, key: str | None) -> None:
        self._url = url_of(settings, "/chat/completions")
        self._headers = headers_of(settings, key)
        profile = settings.profile
        self._rules, self._reasoning = profile.messages, profile.reasoning
        self._extra_body = settings.extra_body
        params = {profile.renamed_params.get(name, name): value for name, value in settings.params.given.items()}
        self._with_tools = {"model": model_of(settings), **params}
        self._without_tools = {name: value for name, value in self._with_tools.items() if name != "parallel_tool_calls"}
        self._takes_schema = profile.takes_schema
        self._is_openai = is_openai(settings)
        self._cache = PromptCache.of(settings)

    def supports_schema(self, schema: JsonObject, *, has_tools: bool) -> bool:
        # Other servers may hold every token to the schema, so that the model can never call a tool.
        return self._takes_schema and (self._is_openai or not has_tools)

    def write_request(self, request: ModelRequest) -> ProviderRequest:
        # Providers refuse an assistant's message with neither text nor calls, which a caller's history can hold.
        sent = [
            each for each in request.messages if each.text or not isinstance(each, AssistantMessage) or each.tool_calls
        ]
        fitted = fit_messages(sent, self._rules)
        messages = [join_reasoning(each.wire) if ECHO_NAME in each.wire else each.wire for each in fitted]
        if request.tools:
            body = {**self._with_tools, "messages": messages, "tools": to_wire(request.tools)}
        else:
            body = {**self._without_tools, "messages": messages}
        if request.response_schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": named_format(request.response_schema)}
        if self._cache:
            body = self._cache.with_marks(body, request)
        return ProviderRequest(self._url, self._headers, encode(with_extra_body(body, self._extra_body)))

    def read_response(self, answer: JsonObject) -> JsonObject:
        choice = first_choice(answer)
        if choice and isinstance(message := choice.get("message"), dict):
            return answer | {"choices": [choice | {"message": self._with_echo(message)}]}
        return answer

    def _with_echo(self, message: JsonObject) -> JsonObject:
        """Return the message with its reasoning apart from its text, once, in the form in which it goes back."""
        message = dict(message)
        message.pop(ECHO_NAME, None)
        message = split_reasoning(message)
        reasoning = message.pop("reasoning", None)
        if not (reasoning and isinstance(reasoning, str)) or message.get("reasoning_details"):
            return message
        if self._reasoning == "inline":
            return {ECHO_NAME: f"<think>\n{reasoning}\n</think>\n\n"} | message
        return message | {"reasoning": reasoning} if self._reasoning else message
