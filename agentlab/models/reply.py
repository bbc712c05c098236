"""What a model answers."""

from typing import Any

import msgspec

from agentlab.records.payload import parse_json
lazy from agentlab.models.failures import ReplyError


class ToolCall(msgspec.Struct, repr_omit_defaults=True):
    """A model's request to run a tool.

    Attributes:
        arguments: The JSON text that it wrote, valid or not.
        extra_content: Gemini's signature of its reasoning, which has to come back with the call.
    """

    id: str
    name: str
    arguments: str
    extra_content: Any = None

    def as_sent(self) -> dict[str, Any]:
        # Servers parse earlier calls to fill their templates, and fail on arguments that are not an object.
        arguments = self.arguments if isinstance(parse_json(self.arguments), dict) else "{}"
        call = {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}
        return call | ({"extra_content": self.extra_content} if self.extra_content else {})


class Token(msgspec.Struct):
    """A generated token. `top` maps the likeliest tokens at its position to their log probabilities."""

    text: str
    logprob: float
    top: dict[str, float] = {}


class Reply(msgspec.Struct, kw_only=True, repr_omit_defaults=True):
    """One complete reply.

    Attributes:
        finish_reason: `stop`, `tool_calls`, or `length` for a reply that the token budget cut off.
        logprobs: None unless they were asked for and the endpoint gave them.
        cached_tokens: The part of the input that the endpoint read from its prompt cache.
        cache_write_tokens: The part that it wrote to that cache.
        from_cache: Whether the reply came from a `ReplyCache`, so that nothing was spent on it.
        returns_reasoning: It came as `reasoning_content`, which such endpoints want back after tool calls.
    """

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    finish_reason: str | None = None
    logprobs: list[Token] | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    from_cache: bool = False
    returns_reasoning: bool = False

    def json(self) -> Any:
        """The text as JSON. It may stand in a code fence, but among other words it is not looked for.

        Raises:
            ReplyError: If the text is anything else.
        """
        text = self.text.strip()
        if text.startswith("```") and text.endswith("```"):
            text = text[3:-3].removeprefix("json")
        try:
            return msgspec.json.decode(text)
        except ValueError, RecursionError:
            cause = "was cut off by the token budget" if self.finish_reason == "length" else "is not JSON"
            raise ReplyError(f"The reply {cause}: {self.text!r:.200}", self) from None

    def message(self) -> dict[str, Any]:
        """The reply as the assistant's message in a later request."""
        if not self.tool_calls:
            return {"role": "assistant", "content": self.text}
        calls = [call.as_sent() for call in self.tool_calls]
        thought = {"reasoning_content": self.reasoning} if self.returns_reasoning else {}
        return {"role": "assistant", "content": self.text or None, "tool_calls": calls, **thought}


class Delta(msgspec.Struct, repr_omit_defaults=True):
    """A piece of a streamed reply. The last one has no text and carries the whole `reply`."""

    text: str = ""
    reasoning: str = ""
    reply: Reply | None = None
