"""Token counts from any provider, with cached tokens counted once, inside the input."""

from typing import Any

from agentlab.formats.values import count, number
from agentlab.records.messages import first
from agentlab.records.span import Span

_INPUT = (
    "input_tokens",
    "prompt_tokens",
    "prompt_token_count",
    "promptTokenCount",
    "inputTokens",
    "promptTokens",
)
_OUTPUT = (
    *("output_tokens", "completion_tokens", "candidates_token_count", "candidatesTokenCount"),
    *("outputTokens", "completionTokens"),
)
_CACHED = (
    "cache_read_input_tokens",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "cachedInputTokens",
)
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")


def read_usage(span: Span, usage: dict[str, Any]) -> None:
    span.input_tokens = count(first(usage, *_INPUT))
    span.output_tokens = count(first(usage, *_OUTPUT))
    if usage.keys() <= {
        "input_tokens",
        "output_tokens",
        "prompt_tokens",
        "completion_tokens",
        "total_tokens",
    }:
        return
    details = first(usage, *_DETAILS)
    details = details if isinstance(details, dict) else {}
    span.cached_tokens = count(
        first({**usage, **details}, *_CACHED, "cached_tokens", "cache_read", "prompt_cache_hit_tokens")
    )
    span.cache_write_tokens = count(
        first({**usage, **details}, "cache_creation_input_tokens", "cache_write_tokens", "cache_creation")
    )
    if thoughts := count(first(usage, "thoughts_token_count", "thoughtsTokenCount")):
        span.output_tokens = (span.output_tokens or 0) + thoughts  # Gemini counts them apart


def read_provider_usage(span: Span, usage: dict[str, Any]) -> None:
    """`read_usage` for counts just as a model's reply gave them."""
    read_usage(span, usage)
    if _is_anthropic(usage):
        _add_cache(span)


def settle(span: Span) -> None:
    """Complete a model call's usage from its reply, and make the input include the cache."""
    unknown = span.input_tokens is None and span.output_tokens is None
    text = span.outputs_json
    if span.kind == "llm" and text and (unknown or span.model is None or "cache_read_input_tokens" in text):
        reply = span.outputs
        if isinstance(reply, dict):
            if span.model is None and isinstance(reply.get("model"), str):
                span.model = reply["model"]
            usage = first(reply, "usage", "usage_metadata", "usageMetadata")
            if isinstance(usage, dict) and (unknown or _is_anthropic(usage)):
                read_provider_usage(span, usage)
    # A part cannot exceed the whole, so this source counted the cache apart.
    if span.input_tokens is not None and _cache(span) > span.input_tokens:
        _add_cache(span)


def _is_anthropic(usage: dict[str, Any]) -> bool:
    """Anthropic's own usage, the one whose `input_tokens` leaves the cache out. It has no total."""
    return {"input_tokens", "cache_read_input_tokens"} <= usage.keys() and "total_tokens" not in usage


def _cache(span: Span) -> int:
    return (span.cached_tokens or 0) + (span.cache_write_tokens or 0)


def _add_cache(span: Span) -> None:
    span.input_tokens = (span.input_tokens or 0) + _cache(span)


def read_buckets(span: Span, buckets: dict[str, Any]) -> None:
    """Langfuse's usage, whose buckets do not overlap: `input` leaves out `input_cached_tokens`."""
    counts = {key: found for key, value in buckets.items() if (found := count(value)) is not None}
    if "input" not in counts and "output" not in counts:
        read_provider_usage(span, buckets)
        return

    def total(*words: str) -> int | None:
        found = [value for key, value in counts.items() if any(word in key for word in words)]
        return sum(found) if found else None

    if not any(counts.values()):  # zeros stand where nothing was counted
        return

    # Some senders break the rule, which shows in a total that the two plain buckets already reach.
    overlapping = counts.get("total") == counts.get("input", 0) + counts.get("output", 0)
    span.input_tokens = counts.get("input") if overlapping else total("input", "cache")
    span.output_tokens = counts.get("output") if overlapping else total("output", "reasoning")
    span.cached_tokens = total("cache_read", "cached")
    span.cache_write_tokens = total("cache_creation", "cache_write")


def bucket_cost(buckets: dict[str, Any]) -> float | None:
    """Langfuse writes 0 for a model that it has no price for, so 0 is unknown."""
    return number(buckets.get("total")) or sum(number(part) or 0 for part in buckets.values()) or None
