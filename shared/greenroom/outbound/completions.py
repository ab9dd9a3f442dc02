"""Reads a chat completion strictly: what is not clearly the model's answer is a Failure."""

from collections.abc import Iterable
from typing import Literal

from greenroom.core import jsons
from greenroom.core.jsons import Json, JsonObject
from greenroom.core.usage import NOTHING_SPENT, Usage
from greenroom.outbound.catalog import Listing
from greenroom.outbound.failures import unusable
from greenroom.runtime.model import Completion, RequestedCall

_ANNOUNCES_CALLS = ("tool_calls", "tool_call", "tool_use", "function_call")
_FINISHES: dict[str, Literal["stop", "length", "content_filter"]] = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "stop_sequence", "complete", *_ANNOUNCES_CALLS), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "content_filter",
}
# Only what a provider asks to have back: several refuse a message with a field that they do not know.
_CALL_ECHO = ("extra_content", "provider_specific_fields")
_MESSAGE_ECHO = (
    "reasoning",
    "inline_reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_items",
    "thinking_blocks",
    *_CALL_ECHO,
)
_BYTES_A_TOKEN = 4
_MOST_TOKENS = 100_000_000


def first_choice(answer: JsonObject) -> JsonObject | None:
    choices = answer.get("choices")
    return choices[0] if choices and isinstance(choices, list) and isinstance(choices[0], dict) else None


def read_completion(answer: JsonObject, sent_bytes: int, listing: Listing, seconds: float) -> Completion:
    if (choice := first_choice(answer)) is None:
        raise unusable("has no choices")
    if error := choice.get("error"):
        raise unusable(f"ended in an error: {jsons.as_text(error)}")
    message = choice.get("message")
    if not message or not isinstance(message, dict):
        raise unusable("has no message")

    text = _text(message.get("content")) or _text(message.get("refusal"))
    listed = message.get("tool_calls") or []
    if not isinstance(listed, list) or message.get("function_call"):
        raise unusable("has malformed tool calls")
    calls = list(map(_call, listed))

    # Some servers give no finish reason. Their answer is believed only if there is something in it.
    reason = choice.get("finish_reason") or ("stop" if text or calls else None)
    finish = _FINISHES.get(reason.lower()) if isinstance(reason, str) else None
    if finish is None:
        raise unusable(f"has the finish reason {jsons.as_text(reason)}")
    if not calls and reason in _ANNOUNCES_CALLS:
        raise unusable("announces tool calls and holds none")

    usage = _reported_usage(answer.get("usage"), listing) or _estimated_usage(sent_bytes, message)
    return Completion(text, calls, finish, _echo(message, _MESSAGE_ECHO), usage, seconds)


def billed_usage(answer: JsonObject, listing: Listing) -> Usage:
    """Return what a response that cannot be used says it cost, in any provider's words. Nothing is estimated."""
    usage = answer.get("usage") or answer.get("usageMetadata")
    if "prompt_tokens" not in (counts := _counts_in(usage)):
        read = counts.get("cache_read_input_tokens") or counts.get("cacheReadInputTokens", 0)
        written = counts.get("cache_creation_input_tokens") or counts.get("cacheWriteInputTokens", 0)
        uncached = counts.get("input_tokens") or counts.get("inputTokens", 0)
        details = _counts_in(usage.get("input_tokens_details") if isinstance(usage, dict) else None)
        cached = read or counts.get("cachedContentTokenCount") or details.get("cached_tokens")
        all_written = written or details.get("cache_write_tokens")
        usage = {
            "prompt_tokens": counts.get("promptTokenCount") or uncached + read + written,
            "completion_tokens": counts.get("output_tokens") or counts.get("outputTokens"),
            "total_tokens": counts.get("totalTokenCount"),
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": all_written},
        }
    return _reported_usage(usage, listing) or NOTHING_SPENT


def abandoned_usage(sent_bytes: int, listing: Listing) -> Usage:
    """Estimate the cost of a call that was sent, but whose answer was not waited for."""
    tokens = sent_bytes // _BYTES_A_TOKEN
    return Usage(tokens, tokens, 0, listing.cost(tokens, 0, 0, 0), estimated=True)


def _text(content: Json) -> str:
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list):
        return "".join(map(_part, content))
    raise unusable("has content that is not text")


def _part(part: Json) -> str:
    match part:
        case (
            str(text) | {"type": "text" | "output_text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}
        ):
            return text
        case {"type": "thinking" | "redacted_thinking" | "reasoning" | "reference"}:
            return ""
    raise unusable("has content that is not text")


def _call(call: Json) -> RequestedCall:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise unusable("has malformed tool calls")
    arguments, call_id = function.get("arguments"), call.get("id")
    return RequestedCall(
        "" if call_id is None else jsons.as_text(call_id),
        name,
        "" if arguments in (None, "null") else jsons.as_text(arguments),
        _echo(call, _CALL_ECHO),
    )


def _echo(source: JsonObject, names: Iterable[str]) -> JsonObject:
    return {} if source.keys().isdisjoint(names) else {name: source[name] for name in names if source.get(name)}


def _counts_in(source: Json) -> dict[str, int]:
    """Return the object's counts of tokens, without those that are 0 or cannot be believed."""
    if not isinstance(source, dict):
        return {}
    return {name: value for name, value in source.items() if type(value) is int and 0 < value <= _MOST_TOKENS}


def _reported_usage(usage: Json, listing: Listing) -> Usage | None:
    counts = _counts_in(usage)
    # No prompt is free, so a server that says 0 is not counting.
    if not (input_tokens := counts.get("prompt_tokens")):
        return None
    # Some providers count reasoning in the total alone.
    output_tokens = max(counts.get("completion_tokens", 0), counts.get("total_tokens", 0) - input_tokens)
    details = _counts_in(usage.get("prompt_tokens_details"))
    read = min(input_tokens, details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens", 0))
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens", 0)
    written = min(input_tokens - read, written)
    cost = listing.cost(input_tokens, output_tokens, cache_read=read, cache_write=written)
    # OpenRouter, whose prices depend on the route taken, says what it charged.
    if cost is None and type(charged := usage.get("cost")) is float and 0 < charged < 10_000:
        cost = charged
    return Usage(input_tokens + output_tokens, input_tokens, output_tokens, cost, False, read, written)


def _estimated_usage(sent_bytes: int, message: JsonObject) -> Usage:
    input_tokens, output_tokens = sent_bytes // _BYTES_A_TOKEN, len(jsons.dumps(message)) // _BYTES_A_TOKEN
    return Usage(input_tokens + output_tokens, input_tokens, output_tokens, cost=None, estimated=True)
