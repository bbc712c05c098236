"""A lab's saved scorers, online scoring and checks of a judge."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

lazy import polars as pl

from agentlab.lab.base import LabBase
lazy from agentlab.analysis.agreement import Agreement, agreement
lazy from agentlab.analysis.audit import CorrectedRate, audit_sample, corrected_pass_rate
lazy from agentlab.analysis.teaching import Teaching, teach
lazy from agentlab.evaluation import Scorer
lazy from agentlab.evaluation.judges import Judge
lazy from agentlab.evaluation.online import OnlineScoring, SavedScorer, Watcher
lazy from agentlab.models import Models


class ScoringMethods(LabBase):
    """A lab's saved scorers, online scoring and checks of a judge."""

    if TYPE_CHECKING:

        @cached_property
        def models(self) -> Models: ...

    @cached_property
    def _online(self) -> OnlineScoring:
        return OnlineScoring(self.store, self.models)

    def save_scorer(
        self, scorer: str | Callable[..., Any], *, name: str | None = None, **settings: Any
    ) -> SavedScorer:
        """Save a scorer for `watch`, or replace the one of its name. Settings not given stay as they were.

        Args:
            scorer: A judge, a function, or the name of a kind of judge, such as `"safety"`.
            name: The name of its scores; by default the scorer's own.
            **settings: `description`; `model`, a name given to `add_model`; `enabled`, at first true;
                `sample_rate`, from 0 to 1; `where`, a filter on traces; `since`, a datetime from which older
                traces are scored too; and the options of the kind, such as `prompt` or `guidelines`.
        """
        return self._online.save(scorer, name=name, **settings)

    def edit_scorer(self, name: str, *, since: datetime | None = None, **changes: Any) -> SavedScorer:
        """Change a saved scorer's `kind` or any setting of `save_scorer`. Running watchers follow at once."""
        return self._online.saved.edit(name, since=since, **changes)

    def delete_scorer(self, name: str) -> None:
        """Remove a saved scorer. The scores that it gave stay."""
        self._online.saved.delete(name)

    def get_scorer(self, name: str) -> Scorer:
        """A saved scorer, ready for `evaluate`, with this process's model or function."""
        return self._online.build(name)

    def scorers(self) -> pl.DataFrame:
        """The saved scorers: `name kind description model enabled sample_rate where since taught`."""
        return self._online.saved.frame()

    def watch(self, scorers: Iterable[Callable[..., Any]] = (), *, interval: float = 1.0) -> Watcher:
        """Score new traces with the saved scorers in the background, until `.stop()` or the lab closes.

        Calling it again restarts the same watcher.

        Args:
            scorers: The functions of code scorers that were saved by another process.
            interval: Seconds between looks for new traces.
        """
        return self._online.watch(scorers, interval)

    def agreement(
        self,
        scorer: str | Scorer,
        *,
        label: str | None = None,
        where: str | None = None,
        pass_mark: float | None = None,
    ) -> Agreement:
        """How far a scorer agrees with people's feedback, leaving out labels that it was taught on.

        Args:
            scorer: The name of stored scores, or a scorer, which then judges the labelled traces.
            label: The name of people's feedback; by default the scorer's name.
            where: A filter on traces.
            pass_mark: The lowest number that passes, for stored scores or ratings that are numbers.
        """
        return agreement(self.store, scorer, label=label, where=where, pass_mark=pass_mark)

    def audit_sample(self, scorer: str, n: int = 50, *, where: str | None = None) -> pl.DataFrame:
        """Traces for people to label, drawn at random from those with a score of this name.

        The lab remembers the draw. No judge is taught on it, and `corrected_pass_rate` uses no other labels.
        """
        return audit_sample(self.store, scorer, n, where)

    def corrected_pass_rate(
        self,
        scorer: str,
        *,
        label: str | None = None,
        where: str | None = None,
        pass_mark: float | None = None,
    ) -> CorrectedRate:
        """The pass rate that people would find, from stored scores and the labelled `audit_sample`.

        The arguments are those of `agreement`.
        """
        return corrected_pass_rate(self.store, scorer, label=label, where=where, pass_mark=pass_mark)

    def teach(
        self, judge: Judge, *, label: str | None = None, where: str | None = None, hold_out: float = 1 / 3
    ) -> Teaching:
        """Teach a copy of a judge from the labels that it gets wrong, and measure it on held-out labels.

        Args:
            judge: The judge. Whatever it had learnt before is replaced.
            label: The name of people's feedback; by default the judge's name.
            where: A filter on traces.
            hold_out: The share of 20 or more labels to keep for measuring, unless an audit sample has 20.
        """
        return teach(self.store, judge, label=label, where=where, hold_out=hold_out)

    def _stop_watching(self) -> None:
        if "_online" in vars(self):
            self._online.stop()
