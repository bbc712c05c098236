"""What a model answers."""

from typing import Any

import msgspec


class ToolCall(msgspec.Struct):
    """A model's request to run a tool. `arguments` is the JSON text that it wrote, valid or not."""

    id: str
    name: str
    arguments: str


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
        from_cache: Whether the reply came from a `ReplyCache`, so that nothing was spent on it.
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
    from_cache: bool = False

    def json(self) -> Any:
        """The text as JSON. It may stand in a code fence, but among other words it is not looked for.

        Raises:
            ReplyError: If the text is anything else.
        """
        from agentlab.models.failures import ReplyError

        text = self.text.strip()
        if text.startswith("```") and text.endswith("```"):
            text = text[3:-3].removeprefix("json")
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            cause = "was cut off by the token budget" if self.finish_reason == "length" else "is not JSON"
            raise ReplyError(f"The reply {cause}: {self.text!r:.200}", self) from None

    def message(self) -> dict[str, Any]:
        """The reply as the assistant's message in a later request."""
        if not self.tool_calls:
            return {"role": "assistant", "content": self.text}
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text or None, "tool_calls": calls}


class Delta(msgspec.Struct, repr_omit_defaults=True):
    """A piece of a streamed reply. The last one has no text and carries the whole `reply`."""

    text: str = ""
    reasoning: str = ""
    reply: Reply | None = None
