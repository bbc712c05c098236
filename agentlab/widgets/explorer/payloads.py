"""A span's payloads in the forms that `span.js` and `messages.js` draw."""

from typing import Any

from agentlab.records.messages import Message, as_messages
from agentlab.records.payload import to_text
from agentlab.records.span import Span
from agentlab.widgets.base.values import Values

_MESSAGES = 30  # in one reply; earlier ones are fetched when asked for
_EVENTS = 100


def span_details(span: Span, values: Values) -> dict[str, Any]:
    inputs, outputs, events = span.inputs, span.outputs, span.events
    asked, answered = as_messages(inputs), as_messages(outputs)
    if asked and not answered and isinstance(outputs, str):
        answered = [Message("assistant", outputs)]
    return {
        **{
            name: getattr(span, name)
            for name in ("name", "kind", "state", "error", "model", "cost", "dropped")
        },
        "id": span.span_id,
        "started": span.start_time,
        "duration": span.duration_ms,
        "inputTokens": span.input_tokens,
        "outputTokens": span.output_tokens,
        "cachedTokens": span.cached_tokens,
        "inputs": None if inputs is None else values.show(inputs),
        "outputs": None if outputs is None else values.show(outputs),
        "asked": asked and chat(asked, values),
        "answered": answered and chat(answered, values),
        "attributes": values.show(attributes) if (attributes := span.attributes) else None,
        "events": [_event(span, event, values) for event in events[:_EVENTS]],
        "laterEvents": values.show(events[_EVENTS:]) if events[_EVENTS:] else None,
        "eventCount": len(events),
    }


def chat(messages: list[Message], values: Values, end: int | None = None) -> dict[str, Any]:
    """The last messages before position `end`, and how many come before those."""
    end = len(messages) if end is None else end
    start = max(0, end - _MESSAGES)
    # A tool's answer often names only the call that it answers, and ids are sometimes used again.
    tools: dict[str | None, str] = {}
    shown = []
    for position, message in enumerate(messages[:end]):
        tools |= {call.id: call.name for call in message.tool_calls if call.id}
        if position >= start:
            shown.append(_message(message, message.name or tools.get(message.tool_call_id), values))
    return {"earlier": start, "messages": shown}


def _message(message: Message, name: str | None, values: Values) -> dict[str, Any]:
    return {
        "role": message.role,
        "name": name,
        "content": values.show(message.content) if message.content else None,
        "reasoning": values.show(message.reasoning) if message.reasoning else None,
        "calls": [
            {"name": call.name, "arguments": values.show(call.arguments)} for call in message.tool_calls
        ],
        "media": [values.show(address) for address in message.media],
    }


def _event(span: Span, event: dict[str, Any], values: Values) -> dict[str, Any]:
    attributes = dict(event.get("attributes") or {})
    kind, message, stack = (
        attributes.pop(f"exception.{key}", None) for key in ("type", "message", "stacktrace")
    )
    return {
        "name": event.get("name"),
        "offset": (event["time_ns"] - span.start_ns) / 1e6 if event.get("time_ns") else None,
        "exception": ": ".join(to_text(part) for part in (kind, message) if part),
        "stack": stack and to_text(stack),
        "attributes": values.show(attributes) if attributes else None,
    }
