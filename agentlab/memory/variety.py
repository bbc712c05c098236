"""An order in which the first few texts stand for all of them."""

import heapq
from collections.abc import Sequence

import numpy as np

from agentlab.memory.similarity import Floats, Index, Similarity, normalise

_SAMPLE = 1_500
_CENTRES = 100


def varied_order(texts: Sequence[str], *, seen: Sequence[str] = (), by: Similarity = "wording") -> list[int]:
    """Every position once, the most varied first, and repeats of an earlier or a seen text last.

    Each of the first hundred is the text that best represents those not yet represented (greedy facility
    location), so common kinds of text come before oddities. The rest take turns among those hundred.

    Args:
        texts: The texts to order.
        seen: Texts that are dealt with already, whose neighbours can wait.
        by: What makes two texts alike.
    """
    firsts = dict.fromkeys(map(normalise, seen), -1)
    for position, text in enumerate(texts):
        firsts.setdefault(normalise(text), position)
    distinct = [position for position in firsts.values() if position >= 0]
    order = [distinct[row] for row in _order([texts[at] for at in distinct], seen, by)] if distinct else []
    return order + sorted(set(range(len(texts))).difference(order))


def _order(texts: list[str], seen: Sequence[str], by: Similarity) -> list[int]:
    index = Index(texts, by)
    sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:_SAMPLE])
    vectors = index.vectors[sample]
    covered = (vectors @ index.embed(seen).T).toarray().max(axis=1, initial=0)
    centres = sample[_cover((vectors @ vectors.T).toarray(), covered)]

    closeness = index.vectors @ index.vectors[centres].T.toarray()
    rest = np.setdiff1d(np.arange(len(texts)), centres)
    cluster, likeness = closeness.argmax(axis=1)[rest], closeness.max(axis=1)[rest]
    grouped = np.lexsort((likeness, cluster))
    turn = np.arange(len(rest)) - np.searchsorted(cluster[grouped], cluster[grouped])
    return [*centres.tolist(), *rest[grouped[np.argsort(turn, kind="stable")]].tolist()]


def _cover(similarities: Floats, covered: Floats) -> list[int]:
    """Gains only shrink as more is covered, so a stale gain is a bound and few need working out again."""
    queue = [(-np.inf, row) for row in range(len(similarities))]
    chosen: list[int] = []
    while queue and len(chosen) < _CENTRES:
        _, row = heapq.heappop(queue)
        entry = (-float(np.maximum(similarities[row] - covered, 0).sum()), row)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            chosen.append(row)
            covered = np.maximum(covered, similarities[row])
    return chosen
