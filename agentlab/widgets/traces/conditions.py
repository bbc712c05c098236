"""Conditions that are picked from menus, as filter expressions."""

import re
from collections.abc import Sequence
from typing import Literal, TypedDict

from agentlab.errors import InputError
from agentlab.store.query import parse_filter

Kind = Literal["text", "number", "boolean", "time"]

_COMPARISONS = ("=", "!=", ">", ">=", "<", "<=")
_LITERALS = {"number": r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", "boolean": "true|false"}


class Condition(TypedDict):
    """A field, an operator, and a value as the text that was typed."""

    field: str
    kind: Kind
    operator: str
    value: str


def expression(typed: str, conditions: Sequence[Condition]) -> str | None:
    """A typed filter and picked conditions as one filter, or None if there is neither."""
    parts = [_sql(condition) for condition in conditions]
    if parse_filter(typed):
        # The line break ends any comment.
        parts.insert(0, typed if not parts else f"({typed}\n)" if "--" in typed else f"({typed})")
    return " and ".join(parts) or None


def _sql(condition: Condition) -> str:
    group, _, name = condition["field"].partition(".")
    field = f'{group}."{name.replace(chr(34), chr(34) * 2)}"' if name else group
    operator, kind, value = condition["operator"], condition["kind"], condition["value"]
    if operator in ("is null", "is not null"):
        return f"{field} {operator}"
    if kind not in _LITERALS:
        value = "'" + value.replace("'", "''") + "'"
    elif not re.fullmatch(_LITERALS[kind], value := value.strip(), re.IGNORECASE | re.ASCII):
        raise InputError(f"{value!r:.40} is not a {kind}.")
    if operator == "contains":
        return f"contains(lower({field}), lower({value}))"
    if operator not in _COMPARISONS:
        raise InputError(f"The operator is {operator!r}; give one of {', '.join(_COMPARISONS)}.")
    return f"{field} {operator} {value}"
