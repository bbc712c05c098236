"""Hashes that stand in for content and for a tool's parameters."""

import hashlib
import hmac
import os
from collections.abc import Mapping
from typing import Any

import msgspec

from agentlab.errors import InputError
from agentlab.records.payload import from_json, to_json

KEY_VARIABLE = "AGENTLAB_HASH_KEY"
_PROCESS_KEY = os.urandom(32)


class _OpaqueError(TypeError):
    """A value whose `repr` is all that could be hashed."""


def _dump(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise _OpaqueError(f"a {type(value).__name__} has no JSON form")


_sorted_json = msgspec.json.Encoder(order="sorted", enc_hook=_dump).encode


def content_hash(content: Any) -> str:
    """The SHA-256 of text, of bytes, or of a JSON value whatever the order of its keys."""
    try:
        if isinstance(content, str):
            data = content.encode(errors="surrogatepass")
        else:
            data = bytes(content) if isinstance(content, bytes | bytearray) else _canonical(content)
    except _OpaqueError as error:
        # Its `repr` may be cut short, and would then give one hash to different contents.
        raise InputError(f"Cannot hash the content: {error}. Give text, bytes or a JSON value.") from None
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _canonical(value: Any) -> bytes:
    try:
        return _sorted_json(value)
    except _OpaqueError:
        raise
    except Exception:  # keys that are not text, broken Unicode, or whatever a user's object raises
        return _sorted_json(from_json(to_json(value)))


class Keyed:
    """HMAC-SHA256 under a key that is never stored, so that short values cannot be guessed from a hash."""

    def __init__(self, key: str | bytes | None) -> None:
        if key is not None and not (key and isinstance(key, str | bytes)):
            raise InputError(f"The hash key is empty or not text; give a secret, or set {KEY_VARIABLE}.")
        key = key or os.environ.get(KEY_VARIABLE) or _PROCESS_KEY
        self._key = key.encode() if isinstance(key, str) else key
        self._name = hmac.digest(self._key, b"", "sha256").hex()[:8]

    def __call__(self, parameters: Mapping[str, Any]) -> str:
        """The hash, after a name for its key: only hashes with the same name can be compared."""
        try:
            data = _canonical(parameters)
        except _OpaqueError:
            data = _canonical(from_json(to_json(parameters)))
        return f"hmac-{self._name}:{hmac.digest(self._key, data, 'sha256').hex()[:32]}"


def parameters_hash(parameters: Mapping[str, Any], *, key: str | bytes | None = None) -> str:
    """What the gateway records for a call with these parameters, defaults included, to look it up by."""
    return Keyed(key)(parameters)
