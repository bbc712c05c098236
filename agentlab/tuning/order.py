"""Which cases are worth a review, and in what order."""

import random
from collections.abc import Collection, Sequence

from agentlab.evaluation.case import Case
from agentlab.memory import Index, Similarity, normalise, similarity, varied_order
from agentlab.memory.examples import RELATED
from agentlab.tuning.records import Answer, Why
from agentlab.tuning.wording import details

ROUND = 50
LOW_CONFIDENCE = 0.5
# A round is chosen from this many at most, so dealing takes as long for any larger set.
_SAMPLE = {"wording": 3_000, "meaning": 500}
_COVERED_SHARE = 0.3  # room for covered cases, whose answers may yet turn out doubtful


def deal(
    cases: Sequence[Case],
    *,
    reviewed: Sequence[str],
    skipped: Collection[str],
    covering: Sequence[str] | None,
    seed: int,
    by: Similarity,
) -> dict[str, Why]:
    """The ids of a round's cases, each with why it was chosen.

    Args:
        cases: Those that may be dealt.
        reviewed: The questions that have a verdict already.
        skipped: Ids that come only after all others.
        covering: The guidelines in force and the questions behind them; None in a cold start.
        seed: Draws the sample from a large set.
        by: What makes two questions alike.
    """
    fresh = [case for case in cases if case.case_id not in skipped]
    if len(fresh) > _SAMPLE[by]:
        fresh = random.Random(seed).sample(fresh, _SAMPLE[by])
    cards: dict[str, Why]
    if covering is None:
        cards = dict.fromkeys(_varied(fresh, reviewed, by), "varied")
    else:
        near = _near(fresh, covering, by)
        covered = _varied([case for case, close in zip(fresh, near, strict=True) if close], reviewed, by)
        others = _varied([case for case, close in zip(fresh, near, strict=True) if not close], reviewed, by)
        cards = dict.fromkeys(others[: ROUND - min(len(covered), int(ROUND * _COVERED_SHARE))], "uncovered")
        cards.update(dict.fromkeys(covered, "varied"))
    cards.update((case.case_id, "skipped") for case in cases if case.case_id in skipped)
    return dict(list(cards.items())[:ROUND])


def confidence(case: Case, answer: Answer) -> float | None:
    """From 0 to 1, how far the answer's wording and figures agree with the expected one."""
    if not (text := (answer.answer or "").strip()):
        return 0.0

    def agreement(expected: str) -> float:
        wording = 1.0 if normalise(expected) in normalise(text) else similarity(expected, text)
        return wording if details(expected) <= details(text) else wording * 0.4

    return max(map(agreement, case.answers), default=None)


def _varied(cases: Sequence[Case], seen: Sequence[str], by: Similarity) -> list[str]:
    order = varied_order([case.question for case in cases], seen=seen[-_SAMPLE[by] :], by=by)
    return [cases[position].case_id for position in order[:ROUND]]


def _near(cases: Sequence[Case], texts: Sequence[str], by: Similarity) -> list[bool]:
    if not (cases and texts):
        return [False] * len(cases)
    return list(Index([case.question for case in cases], by).similarities(texts).max(axis=0) > RELATED)
