"""Chat logs: a list of messages becomes a trace with a span per model call and per tool call."""

import time
from collections import defaultdict, deque
from typing import Any

from agentlab.errors import InputError
from agentlab.formats.batch import Batch
from agentlab.formats.usage import read_provider_usage
from agentlab.formats.values import MAX_TAG, label, mapping, nanoseconds, sequence, tags_json
from agentlab.records.messages import Message, as_messages, first
from agentlab.records.payload import clean_text, parse_json, to_json, to_text
from agentlab.records.readable import response_text
from agentlab.records.span import Span

MAX_CONTEXT = 100
"""Messages repeated in a model span's inputs, so that size stays linear. The root holds them all."""

_LOG_KEYS = ("messages", "traj", "trajectory", "conversation")
_TIME_KEYS = ("timestamp", "created", "created_at")
_NOT_TAGS = (
    *_LOG_KEYS,
    *_TIME_KEYS,
    "request",
    "response",
    "choices",
    "trace_id",
    "session_id",
    "user_id",
    "version",
)


def chat_spans(
    messages: Any,
    *,
    trace_id: str,
    start_ns: int | None = None,
    name: str = "conversation",
    model: str | None = None,
    error: str | None = None,
    **root_fields: Any,
) -> list[Span]:
    """Turn a whole conversation into one trace, root first.

    The request is the first user message and the response the last thing the assistant said. A log
    has no durations or tokens, so the spans have none.

    Args:
        messages: OpenAI chat messages, or those of another dialect. An empty list gives a root alone.
        trace_id: The same id and messages always give the same span ids.
        start_ns: When the conversation took place; now by default.
        name: The root span's name.
        model: The model that wrote the assistant messages.
        error: Why the conversation crashed; it makes the trace's state `ERROR`.
        **root_fields: Other fields of the root `Span`, such as `version`, `run_id` or `tags_json`.

    Raises:
        InputError: If an item is not a chat message.
    """
    read = _read(messages)
    start = time.time_ns() if start_ns is None else start_ns
    spans: list[Span] = []

    def add(name: str, kind: str, **fields: Any) -> Span:
        # Spans that start together sort by id, so the ids count up.
        ids: Any = {"span_id": f"{len(spans) + 1:016x}", "parent_id": spans[0].span_id if spans else None}
        spans.append(Span(trace_id=trace_id, name=name, kind=kind, start_ns=start, **ids, **fields))
        return spans[-1]

    root = add(name, "agent", **{**_conversation(messages, read), **root_fields})
    if error is not None:
        root.state, root.error = "ERROR", clean_text(error)
    encoded = [to_json(message) for message in messages]
    waiting: dict[str | None, deque[Span]] = defaultdict(deque)
    for at, parts in enumerate(read):
        for message in parts:
            if message.role == "assistant":
                if at == 0 or read[at - 1][-1].role != "assistant":
                    waiting.clear()  # ids get reused: a result answers the calls just made
                add(model or "chat", "llm", model=model, outputs_json=encoded[at], **_context(encoded, at))
                for call in message.tool_calls:
                    arguments = None if call.arguments is None else to_json(call.arguments)
                    attributes = to_json({"gen_ai.tool.call.id": call.id}) if call.id else None
                    span = add(call.name, "tool", inputs_json=arguments, attributes_json=attributes)
                    waiting[call.id].append(span)
            elif message.role == "tool":
                span = _answered(waiting, message) or add(message.name or "tool", "tool")
                is_json = message.content.startswith(("{", "["))
                span.outputs_json = to_json(parse_json(message.content) if is_json else message.content)
    return spans


def _read(messages: Any) -> list[list[Message]]:
    if not isinstance(messages, list):
        raise InputError(f"The messages are {messages!r:.80}; expected a list of chat messages.")
    read = []
    for number, message in enumerate(messages, 1):
        # A dump may leave out the content of an empty message.
        parts = as_messages(message) or (isinstance(message, dict) and as_messages({**message, "text": ""}))
        if not parts:
            raise InputError(
                f"Message {number} is {message!r:.80}; expected an object with `content` and a `role` of "
                "system, user, assistant or tool."
            )
        read.append(parts)
    return read


def _conversation(messages: list[Any], read: list[list[Message]]) -> dict[str, Any]:
    asked = next((at + 1 for at, parts in enumerate(read) if parts[-1].role == "user"), 0)
    replies = [part for parts in read[asked:] for part in parts if part.role == "assistant"]
    answer = next((reply.content for reply in reversed(replies) if reply.content), None)
    if answer is None and replies:
        answer = response_text(messages[asked:])
    return {
        "inputs_json": to_json({"messages": messages[:asked]}) if asked else None,
        "outputs_json": to_json({"answer": answer, "conversation": messages[asked:]})
        if messages[asked:]
        else None,
    }


def _context(encoded: list[str], at: int) -> dict[str, Any]:
    left_out = max(0, at - MAX_CONTEXT)
    context = [encoded[0], *encoded[left_out + 1 : at]] if at else []
    return {
        "inputs_json": f'{{"messages":[{",".join(context)}]}}',
        "attributes_json": to_json({"messages_only_on_root": left_out}) if left_out else None,
    }


def _answered(waiting: dict[str | None, deque[Span]], result: Message) -> Span | None:
    """The call that a result belongs to: by its id, else the oldest one that is still open."""
    if queue := waiting.get(result.tool_call_id):
        return queue.popleft()
    for key, queue in waiting.items():
        if queue and None in (key, result.tool_call_id) and result.name in (None, queue[0].name):
            return queue.popleft()
    return None


def log_messages(record: dict[str, Any]) -> list[Any]:
    """The messages of a logged conversation, or of a request and its reply; empty for anything else."""
    request = mapping(record.get("request")) or record
    messages = sequence(first(mapping(request.get("body")) or request, *_LOG_KEYS))
    if not (messages and as_messages(messages)):
        return []
    given = first(record, "response", "answer", "completion")
    reply = _reply(record)
    if choices := sequence(reply.get("choices")):
        return [*messages, choices[0]["message"]]
    if given is None or (reply is not record and reply.get("error")):
        return messages
    for said in (reply, reply.get("message")):  # a message itself, or Ollama's reply around one
        if isinstance(said, dict) and said is not record and "role" in said:
            return [*messages, {key: said[key] for key in ("role", "content", "tool_calls") if key in said}]
    return [*messages, {"role": "assistant", "content": to_text(given)}]


def read_log(record: dict[str, Any], messages: list[Any], batch: Batch) -> None:
    """Read one conversation. Its other short fields become tags."""
    reply = _reply(record)
    given = mapping(record.get("metadata")) | record
    tags = {
        key: value
        for key, value in given.items()
        if key not in _NOT_TAGS and isinstance(value, str | int | float) and len(str(value)) <= MAX_TAG
    }
    rest = {key: value for key, value in record.items() if key not in tags and key not in _NOT_TAGS}
    given_id = label(record.get("trace_id"))
    trace_id = batch.given_id(given_id, record) if given_id else batch.content_id(record)
    if given_id and trace_id != given_id:
        tags["trace_id"] = given_id
    root, *steps = spans = chat_spans(
        messages,
        trace_id=trace_id,
        error=_error(record),
        start_ns=nanoseconds(first({**reply, **record}, *_TIME_KEYS)),
        model=label(first({**mapping(record.get("request")), **record, **reply}, "model")),
        session_id=label(first(given, "session_id", "conversation_id")),
        user_id=label(first(given, "user_id", "user")),
        version=label(given.get("version")),
        tags_json=tags_json(tags),
        attributes_json=to_json(rest) if rest else None,
    )
    if counts := mapping(reply.get("usage")):
        # Beside `choices` it is that one call's; else it is the conversation's.
        calls = [span for span in steps if span.kind == "llm"]
        billed = calls[-1] if calls and (len(calls) == 1 or "choices" in reply) else root
        read_provider_usage(billed, counts)
    batch.spans += spans


def _error(record: dict[str, Any]) -> str | None:
    """Why a call failed, as the API or the log's own `error` field says."""
    error = record.get("error") or _reply(record).get("error")
    return label(mapping(error).get("message") or error) if isinstance(error, dict | str) else None


def _reply(record: dict[str, Any]) -> dict[str, Any]:
    response = mapping(record.get("response"))
    return mapping(response.get("body")) or response or record
