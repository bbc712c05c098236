"""Payloads as strict JSON text, with non-ASCII characters written as themselves."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

MAX_DEPTH = 200
"""Nesting kept in a value that is not plain JSON; anything deeper becomes a note."""

_SURROGATE = re.compile("[\ud800-\udfff]")
# The JSON encoder writes NaN and infinity as null; MessagePack keeps their bit patterns.
_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")


def clean_text(text: str) -> str:
    """Return text that UTF-8 can encode: half a surrogate pair becomes U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def to_json(value: Any) -> str:
    """Encode any Python value without changing it, consuming it or raising.

    NaN and the infinities become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`. An object
    with no JSON form becomes its `repr`.
    """
    try:
        encoded = _encode(value)
        if b"null" not in encoded or not _NON_FINITE.search(_pack(value)):
            return encoded.decode()
    except Exception:  # a user's object can raise anything; the careful path copes
        pass
    try:
        return _encode(_plain(value, ())).decode()
    except Exception:
        return _encode(_describe(value)).decode()


def from_json(text: str | None) -> Any:
    """Decode stored JSON text. Integers of any size stay exact."""
    return None if text is None else _decode(text)


def parse_json(text: str) -> Any:
    """Decode JSON from outside, which may hold NaN or half a surrogate pair; other text is returned as is."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def to_text(value: Any) -> str:
    """A string as itself, anything else as JSON."""
    return clean_text(value) if isinstance(value, str) else to_json(value)


def map_leaves(
    value: Any, change: Callable[[str, Any], Any], key: str = "", *, rename: Callable[[str], str] = str
) -> Any:
    """Copy a JSON value with `change(key, leaf)` applied to each scalar; `key` is the nearest object key."""
    if isinstance(value, dict):
        return {rename(str(k)): map_leaves(item, change, str(k), rename=rename) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(item, change, key, rename=rename) for item in value]
    return change(key, value)


def map_json(text: str, change: Callable[[str, Any], Any], *, rename: Callable[[str], str] = str) -> str:
    """`map_leaves` on JSON text. Text in which nothing changes is returned as it was."""
    try:
        value = _decode(text)
        changed = map_leaves(value, change, rename=rename)
    except RecursionError:
        # Too deep to walk, so it is kept as one string: unreadable is better than unmasked.
        return to_json(change("", text))
    return text if changed == value else to_json(changed)


def _describe(value: Any) -> str:
    try:
        return clean_text(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _simplify(value: Any) -> Any:
    """One step from an object that JSON has no form for towards one that it has."""
    kind = type(value)
    if hasattr(kind, "model_dump"):
        return value.model_dump(warnings=False)
    if kind.__module__ == "numpy" and hasattr(kind, "tolist"):
        return value.tolist()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    return _describe(value)


def _plain(value: Any, parents: tuple[int, ...]) -> Any:
    if value is None or type(value) is bool:
        return value
    if type(value) is str:
        return clean_text(value)
    if type(value) is int:
        return value if value.bit_length() < 14_000 else hex(value)  # Python prints 4,300 digits at most
    if type(value) is float:
        return value if math.isfinite(value) else json.dumps(value)
    if id(value) in parents:
        return "<circular reference>"
    if len(parents) >= MAX_DEPTH:
        return "<nested too deeply>"
    parents = (*parents, id(value))
    if isinstance(value, dict):
        return {_key(key): _plain(item, parents) for key, item in list(value.items())}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, parents) for item in list(value)]
    try:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            simpler = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            simpler = msgspec.to_builtins(value, enc_hook=_simplify)
    except Exception:
        return _describe(value)
    return _plain(simpler, parents)


def _key(key: Any) -> str:
    return clean_text(str.__str__(key)) if isinstance(key, str) else _describe(key)


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
_pack = msgspec.msgpack.Encoder(enc_hook=_simplify).encode
_decode = msgspec.json.Decoder().decode
