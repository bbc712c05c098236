"""What the gateway reads from a call's parameters and result."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from agentlab.analysis.steps import reported_error
from agentlab.privacy import mask_credential_leaf
from agentlab.records.payload import from_json, to_json

_SHORT = 80
_FIELDS = 12
_CODE = re.compile(r"[\w.-]{1,60}", re.ASCII)
_CODE_NAMES = ("error_code", "code", "status_code", "errno")


def parameters(arguments: Mapping[str, Any], *, values: bool) -> str:
    return _listed(from_json(to_json(arguments)), values)


def summary(result: Any, *, values: bool) -> str:
    # The keys of a result may be data too.
    return _listed(result, values) if values and isinstance(result, dict) else _brief("", result, values)


def _listed(fields: dict[str, Any], values: bool) -> str:
    shown = [f"{name}={_brief(name, value, values)}" for name, value in islice(fields.items(), _FIELDS)]
    return ", ".join(shown + ([f"and {len(fields) - _FIELDS:,} more"] if len(fields) > _FIELDS else []))


def _brief(name: str, value: Any, values: bool) -> str:
    """A short value, or else its shape. Nothing is cut: half a card number would slip past masking."""
    if isinstance(value, dict | list):
        return f"<{'object' if isinstance(value, dict) else 'list'} of {len(value):,}>"
    if isinstance(value, str) and (len(value) > _SHORT or not values):
        return f"<text of {len(value):,}>"
    if values or value is None:
        return to_json(mask_credential_leaf(name, value))
    return "<boolean>" if isinstance(value, bool) else "<number>"


def missing(result: Any, declared: Sequence[str]) -> list[str]:
    """The declared fields that are absent or null, in the result or in any item of a list on their way."""
    return [path for path in declared if not _has(result, path)]


def _has(value: Any, path: str) -> bool:
    if isinstance(value, list):
        return all(_has(item, path) for item in value)
    if not isinstance(value, dict):
        return False
    name, _, rest = path.partition(".")
    return value.get(path) is not None or (bool(rest) and _has(value.get(name), rest))


def raised_code(error: BaseException) -> str:
    return _first_code([getattr(error, name, None) for name in _CODE_NAMES]) or type(error).__name__


def reported_code(result: Any) -> str | None:
    """The code of a result that reports a failure instead of raising one."""
    if reported_error(result) is None:
        return None
    if isinstance(result, str):
        return "error"
    details = result | result["error"] if isinstance(result.get("error"), dict) else result
    return _first_code([details.get(name) for name in _CODE_NAMES]) or "error"


def _first_code(candidates: list[Any]) -> str | None:
    return next((str(c) for c in candidates if isinstance(c, str | int) and _CODE.fullmatch(str(c))), None)
