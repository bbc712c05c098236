"""One form of chat message for every dialect: OpenAI, Anthropic, Gemini, LangChain, Vercel and GenAI."""

import ast
from typing import Any

import msgspec

from agentlab.records.payload import from_json, parse_json, to_json, to_text

_ROLES = {
    **dict.fromkeys(("system", "developer", "SystemMessage"), "system"),
    **dict.fromkeys(("user", "human", "HumanMessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "AIMessage", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "ToolMessage"), "tool"),
}
_BODIES = frozenset(("content", "parts", "contents", "tool_calls", "function_call", "text", "refusal"))
_CALLS = frozenset(
    ("tool_call", "tool-call", "tool_use", "function_call", "server_tool_call", "server_tool_use")
)
_RESULTS = frozenset(
    ("tool_call_response", "server_tool_call_response", "tool_result", "tool-result", "function_call_output")
)
_THOUGHTS = frozenset(("reasoning", "thinking", "redacted_thinking"))
_ITEMS = _CALLS | _RESULTS | _THOUGHTS
_HOLDERS = (
    *("messages", "choices", "message", "contents", "generations", "candidates", "new_message", "content"),
    *("input", "output", "inputs", "kwargs", "data", "delta", "prompt"),
)
_MAX_DEPTH = 6
_MAX_LITERAL = 100_000


class ToolCall(msgspec.Struct):
    """A model's request to run a tool. `arguments` is decoded where it was JSON text."""

    name: str
    arguments: Any = None
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.name}({'' if self.arguments is None else to_text(self.arguments)})"


class Message(msgspec.Struct):
    """One message of a chat.

    Attributes:
        role: `system`, `user`, `assistant` or `tool`.
        content: The text, or an empty string.
        tool_call_id: The call that a tool message answers.
        media: Addresses, data URIs or stored references of images, audio and files.
    """

    role: str
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    reasoning: str | None = None
    media: list[str] = []


def as_messages(payload: Any) -> list[Message] | None:
    """The chat in a span's decoded inputs or outputs, or None when the payload is not a chat."""
    return _chat(payload, 0)


def first(mapping: dict[str, Any], *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def literal(text: str) -> Any:
    """The dict in text that was logged as `str(dict)`; other text is returned as it is. No code is run."""
    try:
        value = ast.literal_eval(text) if text.startswith("{'") and len(text) < _MAX_LITERAL else None
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        return text
    return from_json(to_json(value)) if isinstance(value, dict) else text


def _chat(payload: Any, depth: int) -> list[Message] | None:
    if depth > _MAX_DEPTH:
        return None
    if isinstance(payload, list):
        return _sequence(payload, depth)
    if not isinstance(payload, dict):
        return None
    if (found := _messages(payload)) is not None:
        return found
    for key in _HOLDERS:
        if key in payload and (found := _chat(payload[key], depth + 1)):
            return _system(payload) + found if found[0].role != "system" else found
    question = first(payload, "input", "prompt", "contents")
    if isinstance(question, str) and "model" in payload:
        return [*_system(payload), Message("user", question)]
    return None


def _sequence(items: list[Any], depth: int) -> list[Message] | None:
    if len(items) == 2 and (role := _role(items[0])) and isinstance(items[1], str):
        return [Message(role, items[1])]
    chat: list[Message] = []
    misses = 0
    for item in items:
        found = _chat(item, depth + 1)
        if found is None:
            misses += 1
            if misses > len(chat) + 2:  # a long list of something else is not read to its end
                return None
        else:
            chat += found
    return chat if chat and misses <= len(chat) else None


def _system(request: dict[str, Any]) -> list[Message]:
    config = request.get("config")
    prompt = first(request, "system", "system_instruction", "system_instructions", "systemInstruction")
    if prompt is None and "input" in request:
        prompt = request.get("instructions")
    if prompt is None and isinstance(config, dict):
        prompt = config.get("system_instruction")
    if not prompt:
        return []
    return _fill(Message("system"), prompt.get("parts") if isinstance(prompt, dict) else prompt)


def _role(name: Any) -> str | None:
    return (_ROLES.get(name) or _ROLES.get(name.strip().lower())) if isinstance(name, str) else None


def _messages(item: dict[str, Any]) -> list[Message] | None:
    """One message of any dialect. It becomes several when it holds the results of tools."""
    kind = item.get("type")
    if kind == "constructor" and isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list):
        item = {**item["kwargs"], "role": item["id"][-1] if item["id"] else None}
    elif isinstance(item.get("data"), dict) and _role(kind):
        item = {**item["data"], "role": kind}
    role = _role(item.get("role")) or _role(kind)
    if role is None:
        alone = (isinstance(kind, str) and kind in _ITEMS) or "toolName" in item
        return _fill(Message("assistant"), [item]) if alone else None
    if _BODIES.isdisjoint(item):
        return None
    body = first(item, "content", "parts", "contents", "text", "refusal")
    if role == "tool" and isinstance(body, dict) and body.get("type") == "function":
        return []  # Langfuse lists the tools on offer among the messages
    message = Message(
        role,
        tool_call_id=_optional(first(item, "tool_call_id", "toolCallId")),
        name=_optional(item.get("name")),
        reasoning=_optional(first(item, "reasoning_content", "reasoning")),
    )
    found = _fill(message, body)
    if not message.tool_calls:
        message.tool_calls = _calls(item)
    return found if found[-1] is message or not message.tool_calls else [*found, message]


def _calls(item: dict[str, Any]) -> list[ToolCall]:
    extra = item.get("additional_kwargs")
    calls = item.get("tool_calls") or (isinstance(extra, dict) and extra.get("tool_calls"))
    if not isinstance(calls, list):
        calls = [item.get("function_call")]
    return [_call(call) for call in calls if isinstance(call, dict)]


def _call(call: dict[str, Any]) -> ToolCall:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = first(function, "arguments", "args", "input")
    if isinstance(arguments, str):
        arguments = literal(arguments) if arguments.startswith("{'") else parse_json(arguments)
    return ToolCall(
        _optional(first(function, "name", "toolName")) or "tool",
        arguments,
        _optional(first(call, "call_id", "toolCallId", "id")),
    )


def _fill(message: Message, body: Any) -> list[Message]:
    if not isinstance(body, list):
        message.content = "" if body is None else to_text(body)
        return [message]
    texts: list[str] = []
    results: list[Message] = []
    for part in body:
        if not isinstance(part, dict):
            texts.append(to_text(part))
            continue
        kind = part["type"] if isinstance(part.get("type"), str) else ""
        result = part if kind in _RESULTS else first(part, "function_response", "functionResponse")
        call = part if kind in _CALLS or "toolName" in part else first(part, "function_call", "functionCall")
        if isinstance(result, dict):
            results.append(_result(result))
        elif isinstance(call, dict):
            message.tool_calls.append(_call(call))
        elif kind in _THOUGHTS or part.get("thought"):
            thought = _plain(first(part, "thinking", "text", "content", "summary"))
            message.reasoning = "\n".join(filter(None, (message.reasoning, thought))) or None
        elif media := _media(part):
            message.media.append(media)
        else:
            text = first(part, "text", "refusal", "content") if kind or "text" in part else None
            texts.append(to_text(part if text is None else text))
    message.content = "\n".join(texts)
    said = message.content or message.tool_calls or message.media or message.reasoning
    return [*results, message] if said or not results else results


def _result(part: dict[str, Any]) -> Message:
    return Message(
        "tool",
        _plain(first(part, "response", "result", "output", "content")),
        tool_call_id=_optional(first(part, "tool_use_id", "call_id", "toolCallId", "id")),
        name=_optional(first(part, "name", "toolName")),
    )


def _plain(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(part, dict) and "text" in part for part in value):
        return "\n".join(to_text(part["text"]) for part in value)
    return "" if value is None else to_text(value)


def _media(part: dict[str, Any]) -> str | None:
    keys = ("image_url", "image", "source", "inline_data", "inlineData", "file_data", "file", "input_audio")
    if "text" in part and part["text"] is not None:
        return None
    holder = first(part, *keys) if part.get("type") not in ("blob", "uri") else part
    if isinstance(holder, dict) and isinstance(holder.get("image"), dict):
        holder = holder["image"]
    if not isinstance(holder, dict):
        return holder if isinstance(holder, str) and "type" in part else None
    data = first(holder, "data", "content")
    if isinstance(data, str) and not data.startswith(("data:", "agentlab-media:")):
        mime = first(holder, "media_type", "mime_type", "mimeType") or "application/octet-stream"
        return f"data:{mime};base64,{data}"
    return _optional(data or first(holder, "url", "uri", "file_uri", "file_data", "file_id"))


def _optional(value: Any) -> str | None:
    return None if value is None or value == "" else to_text(value)
