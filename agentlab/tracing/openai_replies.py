"""What a model span keeps of a reply in the OpenAI format."""

from typing import Any

from agentlab.tracing.live import LiveSpan

Json = dict[str, Any]


def record_reply(live: LiveSpan, reply: Any) -> None:
    if not isinstance(reply, dict):
        live.outputs = reply
        return
    vectors = reply.get("data")
    live.outputs = {**reply, "data": f"{len(vectors)} embeddings"} if isinstance(vectors, list) else reply
    if error := reply.get("error"):
        live.set_error(error.get("message") or str(error) if isinstance(error, dict) else str(error))
    usage = reply.get("usage") or {}
    if not usage.get("prompt_tokens", usage.get("input_tokens")) and not usage.get("total_tokens"):
        usage = {}  # no prompt is empty: zeros come from an endpoint that does not count
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    live.set_usage(
        model=reply.get("model") or None,
        input_tokens=usage.get("prompt_tokens", usage.get("input_tokens")),
        output_tokens=usage.get("completion_tokens", usage.get("output_tokens")),
        cached_tokens=details.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
        cache_write_tokens=details.get("cache_write_tokens"),
    )


def reply_of_stream(events: list[Json]) -> Json:
    """The reply that a stream's events add up to, in the form it has when not streamed."""
    if any(str(event.get("type")).startswith("response.") for event in events):
        return _response(events)
    reply: Json = {"object": "chat.completion"}
    choices: dict[int, Json] = {}
    for event in events:
        reply |= {key: event[key] for key in ("id", "model", "usage", "error") if event.get(key)}
        for part in event.get("choices") or ():
            index = part.get("index") or 0
            choice = choices.setdefault(index, {"index": index, "message": {"role": "assistant"}})
            choice["finish_reason"] = part.get("finish_reason") or choice.get("finish_reason")
            _extend(choice["message"], part.get("delta") or {"content": part.get("text")})
    return reply | {"choices": list(choices.values())}


def _extend(message: Json, delta: Json) -> None:
    for key in ("content", "reasoning_content", "reasoning", "refusal"):
        if isinstance(delta.get(key), str):
            message[key] = message.get(key, "") + delta[key]
    for piece in delta.get("tool_calls") or ():
        calls = message.setdefault("tool_calls", [])
        index = piece.get("index")
        # Some servers number no call, or give every call the number 0; a new id then marks a new call.
        call = next((call for call in reversed(calls) if index in (None, call["index"])), None)
        if call is None or (piece.get("id") and call["id"] and piece["id"] != call["id"]):
            call = {"index": index, "id": None, "type": "function", "function": {"name": "", "arguments": ""}}
            calls.append(call)
        function = piece.get("function") or {}
        call["id"] = call["id"] or piece.get("id")
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        call["function"]["arguments"] += function.get("arguments") or ""


def _response(events: list[Json]) -> Json:
    """The Responses API ends with the whole reply; one that was cut short has only its pieces."""
    reply: Json = next((event["response"] for event in reversed(events) if event.get("response")), {})
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    if text and not reply.get("output"):
        reply["output"] = [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        ]
    return reply | {"error": events[-1]} if events[-1].get("type") == "error" else reply
