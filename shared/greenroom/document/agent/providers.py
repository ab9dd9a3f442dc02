"""The providers that a model's name can begin with. Each takes an API key or none, never the machine's credentials."""

import re
from dataclasses import dataclass
from typing import Literal

from greenroom.core.errors import did_you_mean


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    base_url: str | None = None
    """The official address. Without one, the document has to give its own."""
    api_format: Literal["chat", "anthropic", "gemini"] = "chat"
    root: str = ""
    """The path of the API, for a `base_url` that is only an origin."""
    params: frozenset[str] | None = None
    """The params that its API accepts, or None if all are passed on for the server to accept or refuse."""


_TRANSLATED_PARAMS = frozenset(
    {"temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "reasoning_effort", "thinking"}
)

PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", "https://api.openai.com/v1"),
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            api_format="anthropic",
            params=_TRANSLATED_PARAMS | {"parallel_tool_calls"},
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com",
            api_format="gemini",
            root="/v1beta",
            params=_TRANSLATED_PARAMS | {"seed", "presence_penalty", "frequency_penalty"},
        ),
        Provider("cerebras", "https://api.cerebras.ai/v1"),
        Provider("cohere", "https://api.cohere.ai/compatibility/v1"),
        Provider("cohere_chat", "https://api.cohere.ai/compatibility/v1"),
        Provider("deepinfra", "https://api.deepinfra.com/v1/openai"),
        Provider("deepseek", "https://api.deepseek.com"),
        Provider("fireworks_ai", "https://api.fireworks.ai/inference/v1"),
        Provider("groq", "https://api.groq.com/openai/v1"),
        Provider("mistral", "https://api.mistral.ai/v1"),
        Provider("moonshot", "https://api.moonshot.ai/v1"),
        Provider("openrouter", "https://openrouter.ai/api/v1"),
        Provider("sambanova", "https://api.sambanova.ai/v1"),
        Provider("together_ai", "https://api.together.ai/v1"),
        Provider("xai", "https://api.x.ai/v1"),
        Provider("azure", root="/openai/v1"),
        Provider("hosted_vllm", root="/v1"),
        Provider("litellm_proxy"),
        Provider("llamafile", root="/v1"),
        Provider("lm_studio", root="/v1"),
        Provider("ollama", root="/v1"),
        Provider("ollama_chat", root="/v1"),
    )
}

ANY_SERVER = Provider("")
"""Stands for any server that offers chat completions at a `base_url`."""

_USES_MACHINE_CREDENTIALS = re.compile(r"(bedrock|sagemaker|vertex_ai)\w*|github_copilot|chatgpt")
_BARE_NAMES = {"openai": re.compile(r"(ft:)?(gpt-|chatgpt-|o\d(-|$))"), "anthropic": re.compile(r"claude-")}


def resolve(name: str, *, has_base_url: bool) -> tuple[Provider, str]:
    """Return the model's provider, and the provider's name for it. A ValueError says how to correct the name."""
    prefix, slash, model = name.partition("/")
    if slash and prefix in PROVIDERS:
        provider = PROVIDERS[prefix]
        if not model.strip():
            raise ValueError(f"Put the model's name after `{prefix}/`")
        if not (provider.base_url or has_base_url):
            raise ValueError(f"`{prefix}` has no address of its own. Add `base_url`")
        return provider, model
    if slash and _USES_MACHINE_CREDENTIALS.fullmatch(prefix):
        raise ValueError(
            f"`{prefix}` signs in with the credentials of the machine, which never serve a company. "
            f"Reach it through a gateway: give its `base_url`, and the name `openai/{name}`"
        )
    if has_base_url:
        return ANY_SERVER, name
    if slash:
        raise ValueError(
            f"`{prefix}` is not a known provider.{did_you_mean(prefix, PROVIDERS)} "
            "For any other server that speaks chat completions, add `base_url`"
        )
    for owner, pattern in _BARE_NAMES.items():
        if pattern.match(name):
            return PROVIDERS[owner], name
    likely = next((each for each in PROVIDERS if name.startswith(each)), "openai")
    raise ValueError(f"Begin the name with its provider, as in `{likely}/{name}`, or add `base_url`")
