"""A wire is one provider format: where a request goes, how it is written and how its answer is read."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from yarl import URL

from greenroom.core import jsons
from greenroom.core.jsons import JsonObject
from greenroom.core.messages import (
    to_wire,
)
from greenroom.document.agent.models import ModelSettings
from greenroom.outbound.catalog import Listing
from greenroom.outbound.structured import named_format
from greenroom.runtime.model import ModelRequest

RESPONSES_PREFIX = "responses/"
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")


@dataclass(slots=True)
class Post:
    url: URL
    headers: Mapping[str, str]
    body: bytes


class Wire(Protocol):
    """It does no I/O. Writing and reading may raise a Failure."""

    def takes(self, schema: JsonObject, *, has_tools: bool) -> bool:
        """Whether asking for this structured output would rule out no answer that the request allows."""

    def write(self, request: ModelRequest) -> Post: ...

    def read(self, answer: JsonObject) -> JsonObject:
        """The answer as a chat completion."""


class ChatWire:
    """Chat completions, which needs no translation."""

    def __init__(self, settings: ModelSettings, key: str | None) -> None:
        self._url = url_of(settings, "/chat/completions")
        self._headers = headers_of(settings, key)
        params = settings.params.given
        if "max_tokens" in params and _is_openai(settings):
            # The same limit, under the only name that OpenAI's reasoning models accept.
            params["max_completion_tokens"] = params.pop("max_tokens")
        self._with_tools = {"model": settings.served_name, **params}
        self._without_tools = {name: value for name, value in self._with_tools.items() if name != "parallel_tool_calls"}
        self._is_openai = _is_openai(settings)

    def takes(self, schema: JsonObject, *, has_tools: bool) -> bool:
        # Other servers may hold every token to the schema, so that the model can never call a tool.
        return self._is_openai or not has_tools

    def write(self, request: ModelRequest) -> Post:
        if request.tools:
            body = {**self._with_tools, "messages": to_wire(request.messages), "tools": to_wire(request.tools)}
        else:
            body = {**self._without_tools, "messages": to_wire(request.messages)}
        if request.response_schema is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": named_format(request.response_schema)}
        return Post(self._url, self._headers, encode(body))

    def read(self, answer: JsonObject) -> JsonObject:
        return answer


def format_of(settings: ModelSettings, listing: Listing, *, has_tools: bool) -> str:
    """The format that a call goes out in: `chat`, or the name of a module of `translation`."""
    if settings.provider.name in ("openai", "azure") and settings.served_name.startswith(RESPONSES_PREFIX):
        return "responses"
    if settings.provider.wire != "chat" or not _is_openai(settings):
        return settings.provider.wire
    # From GPT-5.4, chat completions refuses tools together with reasoning, which later models do unless told not to.
    found = _GPT_VERSION.match(settings.served_name)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    effort = settings.params.reasoning_effort
    reasons = effort != "none" if effort else version >= (5, 6) and listing.default_effort != "none"
    if listing.responses_only or (version >= (5, 4) and (effort == "max" or (has_tools and reasons))):
        return "responses"
    return "chat"


def _is_openai(settings: ModelSettings) -> bool:
    """Whether OpenAI's own API answers, rather than a server that imitates it."""
    return settings.provider.name == "azure" or settings.origin.endswith(("//api.openai.com", ".api.openai.com"))


def url_of(settings: ModelSettings, route: str) -> URL:
    """`route` under the model's address, which may already hold its beginning or all of it. A query is kept."""
    base = URL(settings.address)
    path = base.raw_path.rstrip("/").removesuffix("/chat/completions").removesuffix(route)
    if route.startswith("/v1/"):
        path = path.removesuffix("/v1")
    return base.with_path((path or settings.provider.root) + route, encoded=True, keep_query=True)


def headers_of(settings: ModelSettings, key: str | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": "Greenroom"}
    if key:
        name = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}.get(settings.provider.name)
        headers[name or "Authorization"] = key if name else f"Bearer {key}"
    return headers


def encode(body: JsonObject) -> bytes:
    """JSON in which half a surrogate pair has become U+FFFD, since providers refuse a whole request over one."""
    data = jsons.dumps(body)
    if b"\\ud" not in data:
        return data
    return json.dumps(body, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
