"""Finding pairs, with a tolerance for typing mistakes."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process

from agentlab.memory import normalise
from agentlab.tuning.pairs import Snapshot
from agentlab.tuning.records import Review

_CLOSE = 75  # one wrong character in four
_MOST_WORDS = 12


def search(
    pairs: Snapshot, text: str | None, reviews: Sequence[Review], reserved: Collection[str]
) -> pl.DataFrame:
    """The pairs that have something like each word of the text, best first, with their newest verdict."""
    frame = pairs.frame
    if words := normalise("" if text is None else str(text)).split()[:_MOST_WORDS]:
        frame = frame[_matching(pairs.searchable, words)]
    verdicts = {review.case_id: review.verdict for review in reviews}
    verdict = pl.col("case_id").replace_strict(verdicts, default=None, return_dtype=pl.String)
    return frame.select(
        "case_id",
        "question",
        "expected",
        reviewed=verdict.is_not_null(),
        verdict=verdict,
        reserved=pl.col("cluster").is_in(pl.Series(list(reserved), dtype=pl.String).implode()),
    )


def _matching(texts: list[str], words: list[str]) -> list[int]:
    rows, totals = np.arange(len(texts)), np.zeros(len(texts))
    for word in sorted(words, key=len, reverse=True):
        # Padded, as a text shorter than the word would be looked for in the word instead.
        left = [texts[row].ljust(len(word) + 1) for row in rows.tolist()]
        scores = process.cdist([word], left, scorer=fuzz.partial_ratio, score_cutoff=_CLOSE)[0]
        rows, totals = rows[scores > 0], (totals + scores)[scores > 0]
    return list(rows[np.argsort(-totals, kind="stable")].tolist())
