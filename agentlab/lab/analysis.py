"""Comparisons, trends, causes, gates and reports."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

lazy import polars as pl

from agentlab.lab.base import LabBase
lazy from agentlab.analysis import library
lazy from agentlab.analysis.causes import Diagnosis, diagnose
lazy from agentlab.analysis.comparison import Comparison, compare
lazy from agentlab.analysis.gate import Gate, gate
lazy from agentlab.analysis.library import Failure
lazy from agentlab.analysis.replay import Replay, replay
lazy from agentlab.analysis.steps import as_trace
lazy from agentlab.analysis.tracediff import TraceDiff
lazy from agentlab.analysis.trends import Moment, Trends, trends
lazy from agentlab.evaluation import Run
lazy from agentlab.models import Model
lazy from agentlab.records.trace import Trace
lazy from agentlab.store.query import filter_frame


class AnalysisMethods(LabBase):
    """Comparisons, trends, causes, gates and reports."""

    def compare(
        self, *versions: str | Run, agent: str | None = None, dataset: str | None = None
    ) -> Comparison:
        """Compare each later version with the first, case by case.

        A tag means its newest finished run on a dataset that the tags share. Where that is ambiguous,
        `agent` and `dataset` choose.
        """
        return compare(self.store, versions, agent=agent, dataset=dataset)

    def diff_traces(self, baseline: str | Trace, candidate: str | Trace) -> TraceDiff:
        """Align the steps of two traces, and mark the first place where they part."""
        return TraceDiff(as_trace(self.store, baseline), as_trace(self.store, candidate))

    def replay(self, trace: str | Trace, agent: Callable[..., Any], *, removed: Iterable[str] = ()) -> Replay:
        """Put a trace's request to an agent, and answer its tool calls from the trace.

        Tools are those of `lab.agent`, and functions under `al.trace(kind="tool")` or `kind="retriever"`.
        Each recorded result is given once, as JSON, to a call with the same name and arguments. The
        model is called for real. `removed` names the tools of the trace that the agent no longer has.

        Raises:
            ReplayError: If the agent makes a call that has no recording. The tool does not run.
                Also, before anything runs, if the trace has a tool that could not be replaced.
        """
        return replay(as_trace(self.store, trace), agent, removed)

    def causes(
        self,
        version: str | Run | None = None,
        *,
        baseline: str | Run | None = None,
        where: str | None = None,
        model: Model | None = None,
    ) -> Diagnosis:
        """Suggest the failing step and the cause of each failure, and group those that are alike.

        The trace alone shows crashes, failing tools and loops. For any other failure, the suggestion is
        only a place to start reading.

        Args:
            version: A run or its tag. Without it, the failures are the traces that ended in an error or
                have a score or feedback that is false.
            baseline: Another run, whose passing traces show what should have happened.
            where: In place of a run, a filter. Every trace that it matches is taken as failed.
            model: Asked about the failures that the trace itself does not explain.
        """
        return diagnose(self.store, version, baseline, where, model)

    def confirm_cause(
        self,
        trace_id: str,
        cause: str,
        *,
        note: str | None = None,
        span_id: str | None = None,
        author: str | None = None,
    ) -> Failure:
        """Keep a failed trace in the failure library, or change its entry. The history is kept.

        Args:
            trace_id: The trace.
            cause: knowledge, prompt or skill, tool or data, harness, model, missing rule, misuse or one-off.
            note: What went wrong, in at most 500 characters.
            span_id: The step that failed.
            author: Who says so; the logged-in user by default.
        """
        return library.record(self.store, trace_id, cause, note=note, span_id=span_id, author=author)

    def withdraw_cause(self, trace_id: str) -> None:
        """Take a trace out of the failure library."""
        library.forget(self.store, trace_id)

    def failures(self, where: str | None = None) -> pl.DataFrame:
        """The failure library, the most recently confirmed first."""
        return filter_frame(library.frame(self.store), where)

    def gate(
        self,
        version: str | Run,
        *,
        min_pass_rate: float | None = None,
        baseline: str | Run | None = None,
        margin: float = 0.0,
        vetoes: Sequence[str] = (),
        confident: bool = False,
        agent: str | None = None,
        dataset: str | None = None,
    ) -> Gate:
        """Assert that a run is fit to release. No veto may fail, and every veto must have given verdicts.

        Args:
            version: A run or its tag.
            min_pass_rate: From 0 to 1. With neither this nor a baseline, every case must pass.
            baseline: A run or tag that this one must not be worse than.
            margin: The fall in pass rate that is allowed, such as 0.02 for two points.
            vetoes: Scorers that must never fail, besides those of the run's policy.
            confident: Hold the lower end of each interval to the limit, in place of the estimate.
            agent: As in `compare`.
            dataset: As in `compare`.

        Raises:
            GateError: An `AssertionError` that lists the reasons.
        """
        return gate(
            self.store,
            version,
            min_pass_rate=min_pass_rate,
            baseline=baseline,
            margin=margin,
            vetoes=vetoes,
            confident=confident,
            agent=agent,
            dataset=dataset,
        )

    def trends(
        self,
        by: str = "version",
        *,
        where: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Trends:
        """Scores, error rate, latency percentiles and cost, from traces with or without a run.

        Args:
            by: `version`, `minute`, `hour`, `day`, `week`, `month`, or a label such as `tags.tenant`.
            where: A filter on the traces.
            since: The start, or a `timedelta` back from now. A time with no zone is in UTC.
            until: The end, which is not included.
        """
        return trends(self.store, by, where, since, until)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        where: str | None = None,
        by: str | None = None,
        model: Model | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> Path:
        """Write an HTML report on a period of production traffic: the traces that belong to no run.

        The arguments are those of `trends` and `causes`; `by` defaults to a step that suits the period.
        """
        return trends(self.store, by, where, since, until, production=True).report(
            path, model=model, language=language
        )

    def _views(self) -> dict[str, Callable[[], pl.DataFrame]]:
        return super()._views() | {"failures": self.failures}
