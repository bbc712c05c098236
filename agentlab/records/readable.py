"""The question and the answer inside a payload, as a person would read them."""

import re
from collections.abc import Sequence
from typing import Any

from agentlab.records.messages import Message, as_messages, literal
from agentlab.records.payload import to_text
lazy from agentlab.records.span import Span
lazy from agentlab.records.trace import Trace

STEP_KINDS = ("tool", "retriever", "embedding", "context", "decision", "validation")
"""Kinds of span whose payloads are never the question or the answer."""

_REQUEST_KEYS = (
    *("question", "query", "user_input", "user_message", "user_query", "user_prompt", "new_message"),
    *("message", "input", "messages", "contents", "prompt", "inputs", "request", "text", "q", "task", "问题"),
)
_RESPONSE_KEYS = (
    *("answer", "final_answer", "final_output", "response", "reply", "output_text", "output", "result"),
    *("choices", "generations", "candidates", "messages", "message", "content", "text", "completion"),
    *("outputs", "raw", "回答", "答案"),
)
_HISTORY_KEYS = ("history", "chat_history", "message_history")
_CONTEXT_KEYS = frozenset((*_HISTORY_KEYS, "agent_config", "self", "cls", "config", "ctx"))
_PROSE = re.compile(r"\S\s+\S|[\u3040-\u9fff]")
_MAX_DEPTH = 8


def request_text(inputs: Any) -> str | None:
    """What was asked. In a chat that is the newest user message; earlier ones are its history."""
    return _read(inputs, _REQUEST_KEYS, 0)


def response_text(outputs: Any) -> str | None:
    """What was answered. A reply that only calls tools reads as those calls."""
    return _read(outputs, _RESPONSE_KEYS, 0)


def inner_request(spans: Sequence[Span]) -> Any:
    """The inputs that hold the question, for a trace whose root, such as an HTTP handler, has none."""
    guess = None
    for span in spans:
        if span.kind not in STEP_KINDS and request_text(inputs := span.inputs):
            if not isinstance(inputs, dict) or not inputs.keys().isdisjoint(_REQUEST_KEYS):
                return inputs
            guess = guess or inputs
    return guess


def earlier_turns(inputs: Any) -> list[Message]:
    """What the user and the assistant had said before the request in these inputs."""
    if isinstance(inputs, dict):
        for key in _HISTORY_KEYS:
            if chat := as_messages(inputs.get(key)):
                return _spoken(chat)
    chat = _spoken(as_messages(inputs) or [])
    return chat[: _last_question(chat) or 0]


def turns(trace: Trace) -> list[Message]:
    """What the user and the assistant said, in order: the earlier turns, the request and what followed."""
    inputs = trace.root.inputs
    said = earlier_turns(inner_request(trace.spans) if request_text(inputs) is None else inputs)
    if trace.request is not None:
        said.append(Message("user", trace.request))
    outputs = trace.root.outputs
    if isinstance(outputs, dict) and (rest := as_messages(outputs.get("conversation"))):
        return said + _spoken(rest)
    return said if trace.response is None else [*said, Message("assistant", trace.response)]


def _spoken(chat: list[Message]) -> list[Message]:
    return [m for m in chat if m.role in ("user", "assistant") and (m.content or m.media)]


def _last_question(chat: list[Message]) -> int | None:
    return next((at for at in reversed(range(len(chat))) if chat[at].role == "user"), None)


def _read(value: Any, keys: tuple[str, ...], depth: int) -> str | None:
    if isinstance(value, str):
        chat = as_messages(literal(value)) if value.startswith("{'role': ") else None
        return _from_chat(chat, keys) if chat else to_text(value)
    if value is None:
        return None
    if isinstance(value, dict):
        return _read_object(value, keys, depth)
    if isinstance(value, list) and value:
        if chat := as_messages(value):
            return _from_chat(chat, keys)
        is_text = isinstance(value[0], str) or (isinstance(value[0], dict) and "text" in value[0])
        if len(value) == 1 and depth < _MAX_DEPTH and is_text:
            return _read(value[0], keys, depth + 1)
        if all(isinstance(part, dict) and "type" in part for part in value) and "text" in value[0]:
            return _from_chat(as_messages({"role": "user", "content": value}) or [], _REQUEST_KEYS)
    return to_text(value)


def _read_object(value: dict[str, Any], keys: tuple[str, ...], depth: int) -> str | None:
    # The first key is by far the commonest, and this runs for every trace that is stored.
    if isinstance(text := value.get(keys[0]), str) and text:
        return to_text(text)
    if ("role" in value or "type" in value) and (chat := as_messages(value)):
        return _from_chat(chat, keys)
    if depth >= _MAX_DEPTH:
        return to_text(value)
    named = [value[key] for key in keys if key in value]
    for item in named:
        if item not in ([], {}) and (text := _read(item, keys, depth + 1)):
            return text
    if "" in named:
        return ""
    rest = {
        key: item for key, item in value.items() if key not in _CONTEXT_KEYS and item not in (None, [], {})
    }
    if not rest:
        return None if keys is _REQUEST_KEYS or named or not value else to_text(value)
    # An agent takes the question first, whatever it calls it.
    is_agent = keys is _REQUEST_KEYS and ("history" in value or "agent_config" in value)
    if len(rest) == 1 or is_agent:
        return _read(next(iter(rest.values())), keys, depth + 1)
    return (_among_arguments(rest, depth) if keys is _REQUEST_KEYS else None) or to_text(rest)


def _among_arguments(value: dict[str, Any], depth: int) -> str | None:
    """The one sentence among ids and settings, if there is exactly one."""
    if value.keys() == {"args", "kwargs"} and isinstance(value["args"], list):
        return _read(value["args"][0], _REQUEST_KEYS, depth + 1)
    prose = [item for item in value.values() if isinstance(item, str) and _PROSE.search(item)]
    return to_text(prose[0]) if len(prose) == 1 else None


def _from_chat(chat: list[Message], keys: tuple[str, ...]) -> str | None:
    asked = _last_question(chat)
    if keys is _REQUEST_KEYS:
        message = chat[-1 if asked is None else asked]
        return message.content or ("[attachment]" if message.media else None)
    # An assistant message before the newest question answered an earlier one.
    replies = [message for message in chat[asked or 0 :] if message.role == "assistant"]
    for reply in reversed(replies):
        if reply.content or reply.tool_calls:
            return reply.content or "\n".join(map(str, reply.tool_calls))
    return (chat[-1].content or None) if chat[-1].role == "tool" else None
