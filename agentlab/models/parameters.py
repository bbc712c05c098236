"""Endpoints differ in the parameters they take. A request is adapted to what one has refused."""

import re
from typing import Any

from agentlab.records.payload import to_json

_DROPPABLE = ("temperature", "top_p", "seed", "logprobs", "stream_options")
# The parameter is known and its value is wrong: that is for the user to mend.
_BAD_VALUE = re.compile(
    r"above max|below min|too (large|small)|(less|greater) than|between|range", re.IGNORECASE
)
_RENAMED = "renamed to max_completion_tokens"
_IN_PROMPT = "schema given in the prompt"


def remedy(request: dict[str, Any], complaint: str) -> dict[str, str]:
    """The change that answers an endpoint's complaint about a request; empty if there is none."""
    complaint = complaint.lower()
    if "response_format" in request and re.search("response_format|json_schema|structured output", complaint):
        return {"response_format": _IN_PROMPT}
    if _BAD_VALUE.search(complaint):
        return {}
    if "max_tokens" in request and "max_tokens" in complaint:
        return {"max_tokens": _RENAMED}
    return {name: "dropped" for name in _DROPPABLE if name in request and name in complaint}


def adapt(request: dict[str, Any], changes: dict[str, str]) -> dict[str, Any]:
    request = dict(request)
    for name in changes.keys() & request.keys():
        value = request.pop(name)
        if name == "max_tokens":
            request["max_completion_tokens"] = value
        elif name == "logprobs":
            request.pop("top_logprobs", None)
        elif name == "response_format":
            schema = value.get("json_schema", {}).get("schema", {"type": "object"})
            ask = f"Reply with JSON alone, in this schema: {to_json(schema)}"
            request["messages"] = _instruct(request["messages"], ask)
    return request


def json_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "json_schema",
        "json_schema": {"name": "reply", "schema": schema, "strict": _closed(schema)},
    }


def _closed(schema: Any) -> bool:
    """Whether strict mode can take the schema: every object requires all its properties and no other."""
    if isinstance(schema, list):
        return all(map(_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_closed, schema.values()))


def _instruct(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    first, *rest = messages
    if first["role"] == "system" and isinstance(first["content"], str):
        return [{**first, "content": f"{first['content']}\n\n{text}"}, *rest]
    return [{"role": "system", "content": text}, *messages]
