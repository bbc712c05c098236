"""Checks on the values that callers give for a record."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from agentlab.errors import InputError
from agentlab.records.payload import to_text

Fields = Mapping[str, Any]
Texts = str | Iterable[Any] | None


def text(value: object) -> str | None:
    """A value as text; None if there is nothing in it."""
    if value is None:
        return None
    return (to_text(value) if isinstance(value, str | dict | list) else str(value)).strip() or None


def required(name: str, value: object) -> str:
    if (found := text(value)) is None:
        raise InputError(f"`{name}` is {value!r}; give some text.")
    return found


def texts(values: Texts) -> list[str] | None:
    """A list of texts. One value counts as a list of one."""
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    return list(filter(None, map(text, values if several else [values]))) or None  # type: ignore[arg-type]


def one_of(name: str, value: Any, literal: Any) -> Any:
    choices = get_args(literal)
    if not isinstance(value, str) or (found := value.strip().lower()) not in choices:
        raise InputError(f"`{name}` is {value!r:.80}; give one of {', '.join(map(repr, choices))}.")
    return found


def amount(name: str, value: Any, most: float, expected: str) -> float:
    try:
        if not isinstance(value, bool | str) and 0 <= float(value) <= most:
            return float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"`{name}` is {value!r:.80}; give {expected}.")


def own(fields: Fields | None) -> dict[str, Any] | None:
    if fields is not None and not (isinstance(fields, Mapping) and all(isinstance(k, str) for k in fields)):
        raise InputError(f"`fields` is {fields!r:.80}; give names and values, such as {{'region': 'eu'}}.")
    return dict(fields) if fields else None
