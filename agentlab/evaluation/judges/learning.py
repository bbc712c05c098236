"""Teaching a judge from the labels that it got wrong."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from agentlab.evaluation.case import Case
from agentlab.evaluation.judges.base import Judge
from agentlab.evaluation.judges.evidence import Evidence
from agentlab.evaluation.judges.lessons import SHOWN, Lessons, content_key
from agentlab.evaluation.score import Score
from agentlab.evaluation.scoring import Scorer
from agentlab.memory import Example
from agentlab.progress import progress
from agentlab.records.assessment import Value
from agentlab.records.trace import Trace

_FEW = 4  # labels of each verdict; with fewer, nothing is estimated from the model's chances
_CLEAR_GAIN = 0.03


class Label(NamedTuple):
    """A person's verdict on a trace, with the case that it answered and the files that it produced."""

    trace: Trace
    case: Case
    files: dict[str, bytes]
    value: Value
    reason: str | None
    assessment_id: str

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.case, self.trace.response, self.trace, self.files)


def score_labelled(scorer: Scorer, labels: Sequence[Label]) -> list[Score]:
    """The scorer's own verdict on each label's trace. Nothing is stored but the cached replies."""
    pool = ThreadPoolExecutor(scorer.model.concurrency if isinstance(scorer, Judge) else 1)
    try:
        scores = pool.map(
            lambda x: scorer.score(x.case, x.trace.response, x.trace, x.files)[scorer.names[0]], labels
        )
        return list(progress(f"Judging {scorer.name}", total=len(labels), unit="trace", iterable=scores))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def learn(judge: Judge, labels: Sequence[Label], scores: Sequence[Score]) -> Lessons:
    """Lessons from labels and the untaught judge's scores for the same traces.

    The labels it got wrong become examples in its prompt. The embedded model reports how sure it is, so the
    labels also set its line between yes and no; and as examples often only shift that line, it gets them
    only if they help on labels that are not among them.
    """
    lessons = Lessons(
        examples=_examples(judge, labels, scores), seen=frozenset(content_key(x.evidence) for x in labels)
    )
    plain = _by_verdict(labels, scores)
    if not lessons.examples or plain is None:
        return lessons
    lessons = replace(lessons, examples=lessons.examples[:SHOWN])

    crossed = list(scores)
    for half in (0, 1):
        examples = _examples(judge, labels[1 - half :: 2], scores[1 - half :: 2])[:SHOWN]
        crossed[half::2] = score_labelled(judge.taught(Lessons(examples=examples)), labels[half::2])
    if _separation(_by_verdict(labels, crossed)) > _separation(plain) + _CLEAR_GAIN:
        shown = {example.trace_id for example in lessons.examples}
        rest = [label for label in labels if label.trace.trace_id not in shown]
        return replace(lessons, cut=_cut(_by_verdict(rest, score_labelled(judge.taught(lessons), rest))))
    cut = _cut(plain)
    return replace(lessons, examples=(), cut=cut if cut and _gain(cut, labels, scores) > 1 else None)


def is_wrong(judge: Judge, label: Label, score: Score) -> bool:
    if judge.range and judge.pass_mark is None:
        return abs(float(label.value) - float(score.value or 0)) > (judge.range[1] - judge.range[0]) / 10
    return _side(judge, label.value) != _side(judge, score.value)


def _side(judge: Judge, value: Value | None) -> Value | None:
    return judge.metrics[0].passes(value) if judge.range and not isinstance(value, bool) else value


def _examples(judge: Judge, labels: Sequence[Label], scores: Sequence[Score]) -> tuple[Example, ...]:
    """The mistakes. Where most have one verdict, some of the other join them, lest the judge just lean."""
    pairs = list(zip(labels, scores, strict=True))
    wrong: list[tuple[Label, str | None]] = [(x, None) for x, score in pairs if is_wrong(judge, x, score)]
    right = [(label, score.reason) for label, score in pairs if not is_wrong(judge, label, score)]
    sides = [[pair for pair in wrong if _side(judge, pair[0].value) is verdict] for verdict in (True, False)]
    for verdict, side in zip((True, False), sides, strict=True):
        others = [pair for pair in right if _side(judge, pair[0].value) is verdict]
        side += others[: max(map(len, sides)) - len(side)]
    rest = [pair for pair in wrong if not isinstance(_side(judge, pair[0].value), bool)]
    mixed = [pair for turn in zip_longest(*sides, rest) for pair in turn if pair]
    return tuple(_example(judge, label, reason) for label, reason in mixed)


def _example(judge: Judge, label: Label, own_reason: str | None) -> Example:
    evidence = label.evidence
    criterion = judge.criterion(evidence)
    assert criterion is not None
    return Example(
        question=evidence["question"],
        answer=evidence["answer"],
        evidence=tuple(
            part for part in evidence.parts(criterion.shows) if part[0] not in ("question", "answer")
        ),
        verdict=label.value,
        reason=label.reason or own_reason,
        trace_id=label.trace.trace_id,
        sources=(label.assessment_id,),
    )


class _Odds(NamedTuple):
    """The judge's log odds of yes, on what people passed and on what they failed."""

    passed: np.ndarray
    failed: np.ndarray


def _by_verdict(labels: Sequence[Label], scores: Sequence[Score]) -> _Odds | None:
    chances = np.array([score.details.get("chance_of_yes", np.nan) for score in scores]).clip(1e-4, 1 - 1e-4)
    odds, passed = np.log(chances / (1 - chances)), np.array([label.value is True for label in labels])
    found = _Odds(odds[passed & ~np.isnan(odds)], odds[~passed & ~np.isnan(odds)])
    return found if min(map(len, found)) >= _FEW else None


def _separation(odds: _Odds | None) -> float:
    """How often a passed case has the higher odds than a failed one: the area under the ROC curve."""
    return 0.0 if odds is None else float(np.greater.outer(odds.passed, odds.failed).mean())


def _gain(cut: float, labels: Sequence[Label], scores: Sequence[Score]) -> int:
    """How many more of the labels this cut gets right than the judge did."""
    return sum(
        ((score.details["chance_of_yes"] >= cut) is label.value) - (score.value is label.value)
        for label, score in zip(labels, scores, strict=True)
        if "chance_of_yes" in score.details
    )


def _cut(odds: _Odds | None) -> float | None:
    """Halfway between the two means, which is steadier on few labels than the line that fits them best."""
    if odds is None or odds.passed.mean() <= odds.failed.mean():
        return None
    return round(float(1 / (1 + np.exp(-(odds.passed.mean() + odds.failed.mean()) / 2))), 4)
