"""Sentence embeddings from a small multilingual model on this machine."""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import httpx2
import numpy as np
from numpy.typing import NDArray

from agentlab.errors import ModelError
from agentlab.models.endpoint import endpoint_at
from agentlab.models.local import weights
from agentlab.models.local.server import serve

_WIDTH = 384
_CONTEXT = 512  # tokens
_LONGEST = 240  # characters, each of at most two tokens; the model was trained on single sentences


def encode(texts: Sequence[str]) -> NDArray[np.float32]:
    """A unit row for the start of each text. Texts that mean the same point the same way."""
    return np.array([_encode(text[:_LONGEST]) for text in texts], np.float32).reshape(-1, _WIDTH)


@cache
def _file() -> Path:
    return weights.find(weights.ENCODER)


@lru_cache(maxsize=20_000)
def _encode(text: str) -> NDArray[np.float32]:
    server = serve(weights.ENCODER, _file(), _CONTEXT, embedding=True)
    start = unicodedata.normalize("NFKC", text)[:_LONGEST].encode(errors="replace").decode()
    try:
        reply = endpoint_at(server.url).http.post(
            f"{server.url}/embeddings",
            json={"input": start.strip() or "."},
            headers={"Authorization": f"Bearer {server.key}"},
        )
        reply.raise_for_status()
    except httpx2.HTTPError as error:
        raise ModelError(f"The sentence encoder failed: {error}") from error
    return np.array(reply.json()["data"][0]["embedding"], np.float32)
