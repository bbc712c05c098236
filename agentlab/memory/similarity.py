"""Similarity by character n-grams, which needs no model and no spaces between words.

That measures shared wording, so a translation or a full rewording scores low. An `Index` can add meaning.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, hstack

lazy from agentlab.models.local.encoder import encode

Floats = NDArray[np.float32]
Similarity = Literal["wording", "meaning"]

_BITS = 22  # n-grams are hashed into this many bits; a collision is too rare to move a score
_FIRST_WIDE = 0x2E80  # from here up (Chinese, Japanese, Korean) one character says as much as a syllable
_MIX = np.uint32(0x9E3779B1)
_BATCH = 200_000  # characters hashed at once, which keeps the arrays in the processor's cache
_NOISE = re.compile(r"[\s!-/:-@\[-`{-~\u2010-\u2027\u3001-\u3003\u3008-\u301f\x00\ud800-\udfff]+")


class Match(NamedTuple):
    """A text's position in an index and its similarity to the query, from 0 to 1."""

    position: int
    similarity: float


def normalise(text: str) -> str:
    """Text without the differences of case, width, punctuation and spacing."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _NOISE.sub(" ", folded).strip() or "".join(folded.split()).replace("\x00", "")


def similarity(a: str, b: str) -> float:
    """The cosine between two texts' sets of n-grams: 1 for the same wording, 0 for nothing in common."""
    rows = ngrams([normalise(a), normalise(b)])
    return overlap(*np.split(rows.indices, rows.indptr[1:2]))


def overlap(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The cosine between two rows of `ngrams`, each given as its columns."""
    shared = len(np.intersect1d(a, b, assume_unique=True))
    return shared / (len(a) * len(b)) ** 0.5 if shared else 0.0


def ngrams(texts: Sequence[str]) -> csr_array[np.float32]:
    """One row for each normalised text, with a 1 for each n-gram in it."""
    ends = np.cumsum([len(text) + 3 for text in texts])
    cuts = [0, *(np.flatnonzero(np.diff(ends // _BATCH)) + 1), len(texts)]
    counts, columns = zip(*(_hash(texts[start:end]) for start, end in pairwise(cuts)), strict=True)
    indices = np.concatenate(columns)
    starts = np.concatenate([[0], *counts]).cumsum().astype(np.int32)
    return csr_array((np.ones(len(indices), np.float32), indices, starts), shape=(len(texts), 1 << _BITS))


def _hash(texts: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Each text's count of distinct n-grams, and their hashes: 1 and 2 wide characters, 3 and 4 narrow."""
    joined = "".join([f" {text} \0" for text in texts]) + "\0\0\0"
    codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    size = len(codes) - 3
    wide = codes >= _FIRST_WIDE
    narrow = ~wide & (codes != 0)
    letter = codes > 32
    three = narrow[:size] & narrow[1:-2] & narrow[2:-1]
    wanted = (
        wide[:size],
        (wide[:size] & letter[1:-2]) | (letter[:size] & wide[1:-2]),
        three,
        three & narrow[3:],
    )
    rows = np.cumsum(codes[:size] == 0) << _BITS
    hashes = np.zeros(size, np.uint32)
    found = []
    for offset, mask in enumerate(wanted):
        hashes = ((hashes ^ (hashes >> 15)) + codes[offset : size + offset]) * _MIX
        found.append(rows[mask] | (hashes[mask] >> (32 - _BITS)))
    keys = np.sort(np.concatenate(found))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.bincount(keys >> _BITS, minlength=len(texts)), (keys & ((1 << _BITS) - 1)).astype(np.int32)


class Index:
    """Texts to search by similarity. N-grams that many of them share count for less (TF-IDF).

    By `meaning`, half of a score comes from the embedded sentence encoder. The other half is still wording,
    which tells codes and names apart.

    Attributes:
        vectors: One unit row for each text.
    """

    def __init__(self, texts: Sequence[str], by: Similarity = "wording") -> None:
        self._by = by
        rows = ngrams([normalise(text) for text in texts])
        counts = np.bincount(rows.indices, minlength=1)
        self._known = np.append(np.flatnonzero(counts), 1 << _BITS)  # the last stands for any unseen n-gram
        held = np.append(counts[self._known[:-1]], 0)
        self._weights = (np.log((1 + len(texts)) / (1 + held)) + 1).astype(np.float32)
        columns = np.zeros(len(counts), np.int32)
        columns[self._known[:-1]] = np.arange(len(self._known) - 1)
        self.vectors: csr_array[np.float32] = self._with_meaning(
            self._weigh(rows, columns[rows.indices]), texts
        )

    def __len__(self) -> int:
        return self.vectors.shape[0]

    def __repr__(self) -> str:
        return f"Index({len(self):,} texts)"

    def embed(self, texts: Sequence[str]) -> csr_array[np.float32]:
        """Other texts as rows that can be multiplied with `vectors`."""
        rows = ngrams([normalise(text) for text in texts])
        columns = np.searchsorted(self._known, rows.indices)
        columns[self._known[columns] != rows.indices] = len(self._known) - 1
        return self._with_meaning(self._weigh(rows, columns), texts)

    def similarities(self, queries: Sequence[str]) -> Floats:
        """A matrix with a row for each query and a column for each text of the index."""
        return np.minimum((self.vectors @ self.embed(queries).T).toarray().T, 1, dtype=np.float32)

    def nearest(
        self, query: str, k: int = 5, *, threshold: float = 0.0, exclude: Collection[int] = ()
    ) -> list[Match]:
        """Up to `k` texts that are more similar than `threshold`, best first, but no excluded position."""
        scores = self.vectors @ self.embed([query]).toarray()[0]
        scores[list(exclude)] = 0
        close = np.flatnonzero(scores > max(threshold, 0))
        best = close[np.argsort(-scores[close], kind="stable")[:k]]
        return [Match(int(position), min(float(scores[position]), 1.0)) for position in best]

    def _with_meaning(self, rows: csr_array[np.float32], texts: Sequence[str]) -> csr_array[np.float32]:
        if self._by == "wording":
            return rows
        both: csr_array[np.float32] = hstack([rows, csr_array(encode(texts))], format="csr")
        both.data *= 0.5**0.5
        return both

    def _weigh(self, rows: csr_array[np.float32], columns: NDArray[Any]) -> csr_array[np.float32]:
        weights = self._weights[columns]
        shape = (rows.shape[0], len(self._known))
        norms = np.sqrt(csr_array((weights**2, columns, rows.indptr), shape=shape) @ np.ones(shape[1], "f4"))
        weights /= np.repeat(norms, np.diff(rows.indptr))
        return csr_array((weights, columns, rows.indptr), shape=shape)
