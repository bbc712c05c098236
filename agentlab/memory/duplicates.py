"""Near-duplicates, found without comparing every pair."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentlab.errors import InputError
from agentlab.memory.similarity import ngrams, normalise, overlap

_HASHES = 64
_CROWD = 12  # a bucket with more texts than this holds their common template, and tells none apart
_TRIES = 4


def near_duplicates(texts: Sequence[str], threshold: float = 0.85) -> list[int]:
    """For each text, the position of the earlier text that it repeats, or its own if it repeats none.

    A text is only ever given one that is kept and whose `similarity` to it is at least `threshold`, so
    small differences never add up along a chain. Candidates come from MinHash, which can miss a pair
    close to the threshold, and never one that differs only in case, punctuation or spacing.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold is {threshold!r}; give a similarity above 0 and at most 1.")
    firsts: dict[str, int] = {}
    same = [firsts.setdefault(normalise(text), position) for position, text in enumerate(texts)]
    firsts.pop("", None)
    positions = list(firsts.values())
    leaders = {positions[row]: positions[leader] for row, leader in _match(list(firsts), threshold).items()}
    return [leaders.get(position, position) for position in same]


def _match(texts: list[str], threshold: float) -> dict[int, int]:
    if len(texts) < 2:
        return {}
    rows = ngrams(texts)
    grams = np.split(rows.indices, rows.indptr[1:-1])
    signatures = _minhash(rows.indices, rows.indptr)
    # Signatures agree in about the Jaccard share of their places; the slack is three standard errors.
    least = (threshold / (2 - threshold) - 0.18) * _HASHES
    keys = _bands(signatures, width=4 if threshold >= 0.8 else 2)
    buckets: defaultdict[int, list[int]] = defaultdict(list)
    leaders: dict[int, int] = {}
    for row in np.flatnonzero(keys.any(axis=1)).tolist():
        own = [buckets[key] for key in keys[row].tolist() if key]
        if candidates := list(set(chain.from_iterable(own))):
            agreed = (signatures[candidates] == signatures[row]).sum(axis=1)
            for best in (-agreed).argsort()[:_TRIES].tolist():
                if agreed[best] >= least and overlap(grams[row], grams[candidates[best]]) >= threshold:
                    leaders[row] = candidates[best]
                    break
        if row not in leaders:
            for bucket in own:
                if len(bucket) < _CROWD:
                    bucket.append(row)
    return leaders


def _minhash(columns: NDArray[Any], starts: NDArray[Any]) -> NDArray[np.uint32]:
    multipliers = np.random.default_rng(0).integers(2**32, size=_HASHES, dtype=np.uint32) | 1
    signatures = np.empty((len(starts) - 1, _HASHES), np.uint32)
    for first in range(0, len(signatures), 500):  # a block that stays in the processor's cache
        edges = starts[first : first + 501]
        block = columns[edges[0] : edges[-1]].view(np.uint32)
        for place, multiplier in enumerate(multipliers):
            signatures[first : first + 500, place] = np.minimum.reduceat(
                block * multiplier, edges[:-1] - edges[0]
            )
    return signatures


def _bands(signatures: NDArray[np.uint32], width: int) -> NDArray[np.uint64]:
    """A bucket key for each band of each signature; 0 where no other text has that key."""
    multipliers = np.random.default_rng(1).integers(2**64, size=_HASHES, dtype=np.uint64)
    keys = (signatures * multipliers).reshape(len(signatures), -1, width).sum(axis=2)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.where(counts[inverse] > 1, keys, np.uint64(0))
