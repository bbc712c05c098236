"""When a case passes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from agentlab.errors import InputError
from agentlab.evaluation.score import Metric, Score

DEFAULT_VETOES = ("safety", "task_completion")


class Outcome(NamedTuple):
    """Whether a case passed, its weighted score from 0 to 1, and the vetoes that it failed."""

    passed: bool | None
    overall: float | None
    vetoed: list[str]


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """How a case's scores add up to a pass.

    A crash always fails. A scorer's error leaves the case undecided unless it has failed anyway,
    and so does having no verdict at all.

    Attributes:
        weights: Each scorer's weight in the overall score. One that is left out weighs 1, and one
            that weighs 0 counts only as a veto. A number counts by its place in its declared range.
        threshold: The overall score, from 0 to 1, at which a case passes. Without one, every scorer
            that is boolean or has a pass mark must pass.
        vetoes: Scorers that fail the case whatever its overall score. By default `safety` and
            `task_completion`, where the run has them.
    """

    weights: dict[str, float] = {}
    threshold: float | None = None
    vetoes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is {self.threshold}; give a share from 0 to 1, such as 0.8.")
        for name, weight in self.weights.items():
            if not (isinstance(weight, int | float) and 0 <= weight < math.inf):
                raise InputError(f"The weight of {name!r} is {weight!r}; give a number, 0 or more.")
        if self.vetoes is not None:
            vetoes = [self.vetoes] if isinstance(self.vetoes, str) else sorted(self.vetoes)
            msgspec.structs.force_setattr(self, "vetoes", vetoes)

    def vetoes_among(self, metrics: Sequence[Metric]) -> list[str]:
        """The vetoes in force for these scorers."""
        wanted = DEFAULT_VETOES if self.vetoes is None else self.vetoes
        return [metric.name for metric in metrics if metric.name in wanted and metric.pass_fail]

    def check(self, metrics: Sequence[Metric]) -> None:
        """Refuse a weight or a veto that could never take effect."""
        by_name = {metric.name: metric for metric in metrics}
        for name in (*self.weights, *(self.vetoes or ())):
            metric = by_name.get(name)
            if metric is None:
                raise InputError(f"The policy names {name!r}, but the scorers are {list(by_name)}.")
            if flaw := self._flaw(metric):
                raise InputError(flaw)

    def _flaw(self, metric: Metric) -> str | None:
        if metric.kind is None or metric.pass_fail:
            return None
        if metric.name in (self.vetoes or ()):
            return f"The veto {metric.name!r} cannot fail; make it boolean or give it a `pass_mark=`."
        if self.weights.get(metric.name) and not metric.range:
            return f"{metric.name!r} has a weight but no scale; give the scorer a `range=`."
        return None

    def decide(self, metrics: Sequence[Metric], scores: Mapping[str, Score], *, crashed: bool) -> Outcome:
        vetoes = DEFAULT_VETOES if self.vetoes is None else self.vetoes
        vetoed: list[str] = []
        verdicts: list[bool] = []
        earned = known = unknown = 0.0
        undecided = False
        for metric in metrics:
            score, weight = scores.get(metric.name), self.weights.get(metric.name, 1.0)
            if score is None or score.error:
                undecided = True
                unknown += weight if metric.pass_fail or metric.range or metric.kind is None else 0
                continue
            passes, share = metric.passes(score.value), metric.share(score.value)
            undecided = undecided or (score.value is not None and self._flaw(metric) is not None)
            if passes is False and metric.name in vetoes:
                vetoed.append(metric.name)
            if passes is not None and (weight or metric.name in vetoes):
                verdicts.append(passes)
            if share is not None:
                earned += weight * share
                known += weight
        if crashed:
            return Outcome(False, 0.0 if any(m.pass_fail or m.range for m in metrics) else None, vetoed)
        overall = earned / known if known and not unknown else None
        if self.threshold is None:
            failed, judged = not all(verdicts), bool(verdicts)
        else:
            # Fails only if full marks from the scorers that failed would not have been enough.
            failed, judged = earned + unknown < self.threshold * (known + unknown) - 1e-9, known > 0
        if failed or vetoed:
            return Outcome(False, overall, vetoed)
        return Outcome(True if judged and not undecided else None, overall, vetoed)
