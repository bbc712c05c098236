"""A run: the answers to a set of cases, and their scores."""

import html
import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl
from msgspec.structs import replace

from agentlab import stats, tables
from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation import frames, ledger
from agentlab.evaluation.dataset import Dataset
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.results import Result, RunInfo
from agentlab.evaluation.scoring import RESERVED
from agentlab.store import Store
lazy from agentlab.evaluation.runner import Setup
lazy from agentlab.evaluation.starting import proceed, rescore
lazy from agentlab.models import Model
lazy from agentlab.reports.run import plot, report

Scorers = Iterable[Callable[..., Any]] | Callable[..., Any] | None

_COLOR = re.compile(r"#[0-9a-fA-F]{6}|#[0-9a-fA-F]{3}")


def observed(store: Store, info: RunInfo) -> RunInfo:
    """The run as it really is: one whose process was killed is interrupted, not running."""
    if info.state != "running" or store.read_only:
        return info
    try:
        with store.lock(f"run-{info.run_id}").acquire(blocking=False):
            info = ledger.runs_table(store).get(info.run_id) or info
    except TimeoutError:
        return info
    return replace(info, state="interrupted") if info.state == "running" else info


class Run:
    """The results of one evaluation, as they were when first read. `info` holds what it pinned."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self.store = store
        self.info = info
        self._setup: Setup | None = None

    @property
    def run_id(self) -> str:
        return self.info.run_id

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def version(self) -> str | None:
        return self.info.version

    @property
    def state(self) -> str:
        return self.info.state

    @property
    def dataset(self) -> Dataset | None:
        """The version of the dataset that ran."""
        pinned = self.info.dataset and self.info.dataset_version
        return Dataset(self.store, self.info.dataset or "", pinned) if pinned else None

    @cached_property
    def records(self) -> list[Result]:
        """The results as objects, in the order of the cases."""
        records = ledger.read_results(self.store, self.run_id)
        self.info = replace(self.info, metrics=frames.settle(self.info.metrics, records))
        return records

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """One row for each case and trial, without the scorers' columns."""
        records = self.records
        return frames.outcomes(self.info, records)

    @cached_property
    def results(self) -> pl.DataFrame:
        """One row for each case and trial, with a column for each scorer."""
        outcomes = self.outcomes
        columns = [frames.values(metric, self.records) for metric in self.info.metrics]
        first = [*RESERVED, *(column.name for column in columns)]
        both = outcomes.with_columns(columns)
        return both.select(both[name] for name in dict.fromkeys([*first, *outcomes.columns]))

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row for each case, trial and scorer, with the reason, the error and a judge's usage."""
        records = self.records
        return frames.scores(self.info, records)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """Each scorer's mean and 95% interval over `n` cases, and the answers it failed to score."""
        scores = self.scores
        return frames.summary(self.info.metrics, scores)

    @cached_property
    def totals(self) -> dict[str, Any]:
        """The share of cases passed with its 95% interval, and the trials that crashed or are undecided."""
        outcomes = self.outcomes
        return {
            "cases": outcomes["case_id"].n_unique(),
            "crashes": outcomes["error"].count(),
            "undecided": outcomes["passed"].null_count(),
            **dict(
                zip(("pass_rate", "low", "high"), frames.mean_of(outcomes, "passed", (0, 1)), strict=True)
            ),
        }

    @property
    def judge_usage(self) -> pl.DataFrame:
        """The tokens and cost of each judge. A cached reply uses none, and what is unknown is null."""
        scores = self.scores
        return frames.judge_usage(self.info.metrics, scores)

    def pass_hat_k(self, k: int) -> float:
        """The chance that all of `k` trials of a case pass, over the cases with that many decided trials."""
        return self._over_trials(stats.pass_hat_k, k)

    def pass_at_k(self, k: int) -> float:
        """The chance that at least one of `k` trials of a case passes."""
        return self._over_trials(stats.pass_at_k, k)

    def files(self, case_id: str, trial: int = 0) -> dict[str, bytes]:
        """The files that the agent produced for a case."""
        for result in self.records:
            if result.key == (case_id, trial):
                return {name: self.store.files.get(digest) for name, digest in result.files}
        raise NotFoundError(f"Run {self.name!r} has no trial {trial} of case {case_id!r}; see `.results`.")

    def rescore(
        self,
        scorers: Scorers = None,
        *,
        policy: Policy | None = None,
        keep: bool = True,
        name: str | None = None,
        concurrency: int | None = None,
    ) -> Run:
        """Score the same answers again, as a new run with the same tag. No agent is called.

        This run does not change. With `keep`, the new one also has its scores of other names.
        """
        return rescore(self, scorers, policy=policy, keep=keep, name=name, concurrency=concurrency)

    def resume(
        self, agent: Callable[..., Any] | None = None, scorers: Scorers = None, **options: Any
    ) -> Self:
        """Do what an interrupted run has left to do.

        The object that `evaluate` returned remembers its arguments. On any other, give the same agent
        and scorers again, and any of `concurrency`, `timeout`, `isolate` and `executor`.
        """
        proceed(self, agent, scorers, options, retry=False)
        return self

    def retry(self, agent: Callable[..., Any] | None = None, scorers: Scorers = None, **options: Any) -> Self:
        """Like `resume`, and also run crashed cases and failed scores again. The crashes' traces stay."""
        proceed(self, agent, scorers, options, retry=True)
        return self

    def set_color(self, color: str | None) -> None:
        """Set the colour that marks the run in lists and figures."""
        if color is not None and not _COLOR.fullmatch(color):
            raise InputError(f"The colour is {color!r:.80}; give one in hex, such as '#1f77b4'.")
        ledger.change(self.store, self.run_id, color=color)
        self.info = replace(self.info, color=color)

    def plot(self, what: str = "scores", *, by: str | None = None) -> Any:
        """A Plotly figure of `scores`, `reliability`, `latency`, `tokens` or `cost`; `by` is a tag."""
        return plot(self, what, by)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        model: Model | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> Path:
        """Write one HTML file that opens offline. With a model, it also suggests why cases failed."""
        return report(self, model, language).write(path)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the results as csv, or the summary, results and scores as the sheets of an xlsx file."""
        sheets = {"summary": self.summary, "results": self.results, "scores": self.scores}
        return tables.write(sheets if Path(path).suffix.lower() == ".xlsx" else self.results, path, cut=True)

    def refresh(self) -> Self:
        """Read the run again, such as while another process works on it."""
        for name in ("records", "outcomes", "results", "scores", "summary", "totals"):
            vars(self).pop(name, None)
        self.info = observed(self.store, ledger.runs_table(self.store).get(self.run_id) or self.info)
        return self

    def __repr__(self) -> str:
        return f"Run({self.name!r}, version={self.version!r}: {self._headline()})"

    def _repr_html_(self) -> str:
        tag = "" if self.version in (None, self.name) else f"({self.version})"
        title = f"<b>{html.escape(self.name)}</b> {html.escape(tag)}".strip()
        with pl.Config(
            float_precision=3, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True, tbl_rows=-1
        ):
            return f"<p>{title}: {self._headline()}</p>{self.summary._repr_html_()}"

    def _headline(self) -> str:
        totals = self.totals
        parts = [
            f"{totals['cases']:,} cases" + (f" × {self.info.trials} trials" if self.info.trials > 1 else "")
        ]
        if self.state != "finished" or len(self.records) < self.info.total:
            parts.insert(0, f"{self.state} with {len(self.records):,} of {self.info.total:,} results")
        if totals["pass_rate"] is not None:
            parts.append("{pass_rate:.1%} passed [{low:.1%}, {high:.1%}]".format(**totals))
        parts += [
            f"{totals[key]:,} {word}"
            for key, word in [("crashes", "crashed"), ("undecided", "undecided")]
            if totals[key]
        ]
        return ", ".join(parts)

    def _over_trials(self, chance: Callable[..., Any], k: int) -> float:
        passed = pl.col("passed")
        cases = self.outcomes.group_by("case_id", maintain_order=True).agg(
            good=passed.sum(), trials=passed.count()
        )
        mean = stats.mean_interval(chance(cases["good"].to_numpy(), cases["trials"].to_numpy(), k)).value
        if mean is None:
            raise InputError(
                f"No case of {self.name!r} has {k} trials with a verdict. "
                f"Evaluate with `trials={k}` and a scorer that passes or fails."
            )
        return mean


def conclude(run: Run, *, finished: bool = True) -> None:
    """Record what a run adds up to."""
    crashed = [result for result in run.refresh().records if result.error is not None]
    updates = [
        ledger.Update(
            result, scored=[name for name, score in result.scores.items() if score.value is not None]
        )
        for result in crashed
    ]
    totals, summary = run.totals, run.summary.to_dicts()
    with run.store.transaction():
        ledger.write_scores(run.store, run.info, updates)
        run.info = ledger.change(
            run.store,
            run.run_id,
            state="finished" if finished else "interrupted",
            metrics=run.info.metrics,
            totals=totals,
            summary=summary,
        )
