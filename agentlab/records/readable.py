"""The question and the answer inside a payload, as a person would read them."""

from typing import Any

from agentlab.records.payload import to_text


def request_text(inputs: Any) -> str | None:
    return _unwrap(inputs, ("question", "query", "input", "prompt", "message"))


def response_text(outputs: Any) -> str | None:
    return _unwrap(outputs, ("answer", "response", "output", "result", "content"))


def _unwrap(value: Any, keys: tuple[str, ...]) -> str | None:
    if isinstance(value, dict):
        for key in keys:
            if key in value:
                return _unwrap(value[key], keys)
        if len(value) == 1:
            return _unwrap(next(iter(value.values())), keys)
    return None if value is None else to_text(value)
