"""A wire is one provider format: where a request goes, how it is written and how its answer is read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from yarl import URL

from greenroom.core import jsons
from greenroom.core.jsons import JsonObject
from greenroom.document.models import ModelSettings
from greenroom.runtime.model import ModelRequest


@dataclass(slots=True)
class Post:
    url: URL
    headers: Mapping[str, str]
    body: bytes


class Wire(Protocol):
    """It does no I/O. Either method may raise a Failure."""

    def write(self, request: ModelRequest) -> Post: ...

    def read(self, answer: JsonObject) -> JsonObject:
        """The answer as a chat completion."""


class ChatWire:
    """Chat completions, which needs no translation."""

    def __init__(self, settings: ModelSettings, key: str | None) -> None:
        self._url = url_of(settings, "/chat/completions")
        self._headers = headers_of(settings, key)
        params = settings.params.given
        if "max_tokens" in params and is_openai(settings):
            # The same limit, under the only name that OpenAI's reasoning models accept.
            params["max_completion_tokens"] = params.pop("max_tokens")
        self._with_tools = {"model": settings.served_name, **params}
        self._without_tools = {name: value for name, value in self._with_tools.items() if name != "parallel_tool_calls"}

    def write(self, request: ModelRequest) -> Post:
        if request.tools:
            body = {**self._with_tools, "messages": request.messages, "tools": request.tools}
        else:
            body = {**self._without_tools, "messages": request.messages}
        return Post(self._url, self._headers, encode(body))

    def read(self, answer: JsonObject) -> JsonObject:
        return answer


def is_openai(settings: ModelSettings) -> bool:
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
