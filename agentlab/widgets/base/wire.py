"""JSON for the browser, whose numbers hold only 53 bits."""

import re
from typing import Any

from agentlab.records.payload import from_json, to_json

_LONG_INTEGER = re.compile(r"[:,\[]-?\d{16,}[,\]}]")


def encode(value: Any) -> str:
    """Strict JSON in which an integer that JavaScript would round is a string of its digits."""
    text = to_json(value)
    return to_json(_exact(from_json(text))) if _LONG_INTEGER.search(f"[{text}]") else text


def _exact(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value
