"""Defines what a provider adapter must do, picks the API format for a model, and holds adapters' shared helpers.

The adapters themselves are in `providers/`, and each provider's quirks in its profile (`document/agent/providers.py`).
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import orjson
from yarl import URL

from greenroom.core.jsons import JsonObject
from greenroom.document.agent.extra_body import plain_name
from greenroom.document.agent.model_settings import ModelSettings
from greenroom.outbound.azure_urls import azure_url, deployment_in
from greenroom.outbound.catalog import Listing, look_up
from greenroom.outbound.failures import Failure
from greenroom.runtime.model import ModelRequest

RESPONSES_PREFIX = "responses/"
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")


@dataclass(slots=True)
class ProviderRequest:
    url: URL
    headers: Mapping[str, str]
    body: bytes


class ProviderAdapter(Protocol):
    """Writes requests in one provider's format and reads its responses. It does no I/O, and may raise a Failure."""

    def supports_schema(self, schema: JsonObject, *, has_tools: bool) -> bool:
        """Whether asking for this structured output would rule out no answer that the request allows."""

    def write_request(self, request: ModelRequest) -> ProviderRequest: ...

    def read_response(self, answer: JsonObject) -> JsonObject:
        """Return the response's body as a chat completion."""


def listing_of(settings: ModelSettings) -> Listing:
    """Look the model up in the catalog. The first use reads a file, so call it in a thread."""
    return look_up(settings.provider.name, settings.served_name.removeprefix(RESPONSES_PREFIX), settings.cloud_region)


def format_of(settings: ModelSettings, listing: Listing, *, has_tools: bool) -> str:
    """Return the format that a call goes out in: `chat`, or the name of another adapter's module in `providers/`."""
    if settings.provider.name in ("openai", "azure") and settings.served_name.startswith(RESPONSES_PREFIX):
        return "responses"
    if settings.provider.api_format == "chat" and URL(settings.address).path.rstrip("/").endswith("/responses"):
        return "responses"
    if settings.provider.api_format != "chat" or not is_openai(settings):
        return settings.provider.api_format
    # From GPT-5.4, chat completions refuses tools together with reasoning, which later models do unless told not to.
    found = _GPT_VERSION.match(settings.served_name)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    effort = settings.params.reasoning_effort
    reasons = effort != "none" if effort else version >= (5, 6) and listing.default_effort != "none"
    if listing.responses_only or (version >= (5, 4) and (effort == "max" or (has_tools and reasons))):
        return "responses"
    return "chat"


def is_openai(settings: ModelSettings) -> bool:
    """Whether OpenAI's own API answers, rather than a server that imitates it."""
    return settings.profile.name in ("openai", "azure")


def url_of(settings: ModelSettings, route: str) -> URL:
    """Return `route` under the model's address, which may already hold its beginning or all of it. A query is kept."""
    base = URL(settings.address)
    if settings.profile.name == "azure" and (url := azure_url(base, route)):
        return url
    path = base.raw_path.rstrip("/").removesuffix("/chat/completions").removesuffix(route)
    if route.startswith("/v1/"):
        path = path.removesuffix("/v1")
    return base.with_path((path or settings.provider.root) + route, encoded=True, keep_query=True)


def model_of(settings: ModelSettings) -> str:
    """Return the `model` for a request in one of OpenAI's formats. At Azure that is the deployment."""
    deployment = deployment_in(URL(settings.address)) if settings.profile.name == "azure" else None
    return deployment or settings.served_name.removeprefix(RESPONSES_PREFIX)


def with_extra_body(body: JsonObject, extra_body: JsonObject, path: str = "") -> JsonObject:
    """Return the body with the fields added, at any depth. Raises a Failure rather than change a value that it has."""
    if not extra_body:
        return body
    merged, names = dict(body), {plain_name(name): name for name in body}
    for written, value in extra_body.items():
        name = names.get(plain_name(written), written)
        own = merged.setdefault(name, value)
        if own == value:
            continue
        if not (isinstance(own, dict) and isinstance(value, dict)):
            raise Failure("lasting", f"`{path}{written}` is set by Greenroom or `params`. Remove it from `extra_body`")
        merged[name] = with_extra_body(own, value, f"{path}{written}.")
    return merged


def headers_of(settings: ModelSettings, key: str | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": "Greenroom"}
    if key:
        name = settings.provider.key_header
        headers[name or "Authorization"] = key if name else f"Bearer {key}"
    return headers


def encode(body: JsonObject) -> bytes:
    """Write JSON in which half a surrogate pair has become U+FFFD, since providers refuse a whole request over one."""
    try:
        return orjson.dumps(body)
    except TypeError:
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
