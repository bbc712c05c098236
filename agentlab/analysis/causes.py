"""Why cases failed: a suggested step and cause for each, in groups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab.analysis import library, pins
from agentlab.analysis.shown import Shown
from agentlab.analysis.symptoms import Finding, suggest
from agentlab.errors import InputError, ModelError, NotFoundError
from agentlab.evaluation.case import Case
from agentlab.evaluation.run import Run
from agentlab.evaluation.runs import resolve_runs
from agentlab.progress import progress
from agentlab.records.trace import Trace
from agentlab.store import Store
lazy from agentlab.analysis.opinion import ask
lazy from agentlab.models import Model
lazy from agentlab.reports import failures
lazy from agentlab.reports.blocks import Block

_BATCH = 500
_SCHEMA = {
    "case_id": pl.String,
    "trial": pl.Int64,
    **dict.fromkeys(("trace_id", "question", "cause", "group", "step", "evidence", "basis"), pl.String),
    **dict.fromkeys(("span_id", "error", "model_error"), pl.String),
}


class Failed(NamedTuple):
    """A trace that failed, and what is known about it. `passing` is a trace that passed the same case."""

    trace_id: str
    case: Case | None = None
    trial: int | None = None
    error: str | None = None
    complaint: str | None = None
    passing: str | None = None


class _Entry(NamedTuple):
    failed: Failed
    question: str | None
    finding: Finding
    basis: str | None
    model_error: str | None = None


class Diagnosis(Shown):
    """Failures with their suggested causes. What a person has confirmed overrules a suggestion."""

    def __init__(self, store: Store, failures: Sequence[Failed], model: Model | None = None) -> None:
        self.store = store
        self._entries = {entry.failed.trace_id: entry for entry in _examine(store, failures, model)}

    @property
    def cases(self) -> pl.DataFrame:
        """One row for each failed trace.

        `basis` says where the cause comes from: `trace`, `hint` (a weak sign in the trace), `model`,
        `library` (people gave it to failures of this group) or `person`. With no sign, both are null.
        """
        confirmed = {entry.trace_id: entry for entry in library.table(self.store).list() if entry.cause}
        precedents = defaultdict(set)
        for kept in confirmed.values():
            precedents[kept.group].add(kept.cause)
        rows = []
        for failed, question, found, basis, model_error in self._entries.values():
            if own := confirmed.get(failed.trace_id):
                given = {"cause": own.cause, "span_id": own.span_id, "step": own.step, "evidence": own.note}
                found, basis = found._replace(**{k: v for k, v in given.items() if v}), "person"  # type: ignore[arg-type]
            elif len(agreed := precedents[found.group]) == 1:
                found, basis = found._replace(cause=next(iter(agreed))), "library"
            about = (failed.case and failed.case.case_id, failed.trial, failed.trace_id, question)
            rows.append(
                (
                    *about,
                    found.cause,
                    found.group,
                    found.step,
                    found.evidence,
                    basis,
                    found.span_id,
                    failed.error,
                    model_error,
                )
            )
        return pl.DataFrame(rows, _SCHEMA, orient="row")

    @property
    def groups(self) -> pl.DataFrame:
        """Failures of the same sort, the largest group first, each with one example's evidence."""
        return (
            self.cases.group_by("group", "cause", maintain_order=True)
            .agg(
                pl.len().cast(pl.Int64).alias("n"),
                pl.first("evidence", "basis"),
                case_ids="case_id",
                trace_ids="trace_id",
            )
            .sort("n", descending=True, maintain_order=True)
        )

    def confirm(
        self,
        trace_id: str,
        cause: str | None = None,
        *,
        note: str | None = None,
        span_id: str | None = None,
        author: str | None = None,
    ) -> library.Failure:
        """Keep a failure in the library, with the suggested cause and step unless you give others."""
        if trace_id not in self._entries:
            raise NotFoundError(f"{trace_id!r} is not the id of one of these failed traces; see `.cases`.")
        cause = cause or self.cases.filter(trace_id=trace_id)["cause"].item()
        if cause is None:
            raise InputError(f"No cause was suggested for {trace_id}; give one, such as 'knowledge'.")
        found = self._entries[trace_id].finding
        return library.record(
            self.store, trace_id, cause, note=note, span_id=span_id, author=author, finding=found
        )

    def plot(self) -> Figure:
        """The number of failures of each cause."""
        return failures.plot(self)

    def __len__(self) -> int:
        return len(self._entries)

    def _blocks(self) -> list[Block]:
        return failures.overview(self)


def diagnose(
    store: Store,
    version: Run | str | None,
    baseline: Run | str | None,
    where: str | None,
    model: Model | None,
) -> Diagnosis:
    if version is None:
        if baseline is not None:
            raise InputError(
                "A `baseline` needs a version to be set against: lab.causes('v2', baseline='v1')."
            )
        return diagnose_traces(
            store, store.traces(where) if where else failed_traces(store.traces()), model=model
        )
    if where is not None:
        raise InputError("Give a version or `where`, not both. To narrow a run's failures, filter `.cases`.")
    runs = resolve_runs(store, [version] if baseline is None else [version, baseline])
    return diagnose_run(runs[0], baseline=None if baseline is None else runs[1], model=model)


def failed_traces(traces: pl.DataFrame) -> pl.DataFrame:
    """The traces that ended in an error, or have a score or feedback that is false."""
    marks = [
        ~pl.col(source).struct[field.name]
        for source in ("scores", "feedback")
        for field in getattr(traces.schema[source], "fields", ())
        if field.dtype == pl.Boolean
    ]
    return traces.filter(pl.any_horizontal(pl.col("state") == "ERROR", *marks))


def diagnose_run(run: Run, *, baseline: Run | None = None, model: Model | None = None) -> Diagnosis:
    """Examine a run's failed trials, each against one of its own or the baseline's that passed the case."""
    passing: dict[str, str] = {}
    if baseline is not None and baseline.store.path == run.store.path:
        rewritten = pins.rewritten(baseline, run)
        passing |= {case: trace for case, trace in _passing(baseline).items() if case not in rewritten}
    passing |= _passing(run)
    metrics = pins.metrics(run)
    failures = []
    for result, passed in zip(run.records, run.outcomes["passed"], strict=True):
        if passed is False:
            reasons = [
                f"{name}: {score.reason or 'failed'}"
                for name, score in result.scores.items()
                if name in metrics and metrics[name].passes(score.value) is False
            ]
            known = result.error, "; ".join(reasons), passing.get(result.case.case_id)
            failures.append(Failed(result.trace_id, result.case, result.trial, *known))
    return Diagnosis(run.store, failures, model)


def diagnose_traces(store: Store, traces: pl.DataFrame, *, model: Model | None = None) -> Diagnosis:
    """Examine the rows of a frame of traces, taking each as failed."""
    return Diagnosis(store, [Failed(trace_id) for trace_id in traces["trace_id"]], model)


def _passing(run: Run) -> dict[str, str]:
    return dict(run.outcomes.filter("passed").select("case_id", "trace_id").iter_rows())


def _examine(store: Store, failures: Sequence[Failed], model: Model | None) -> Iterator[_Entry]:
    with progress("Finding causes", total=len(failures), unit="trace") as bar:
        for start in range(0, len(failures), _BATCH):
            batch = failures[start : start + _BATCH]
            wanted = {
                trace_id for failed in batch for trace_id in (failed.trace_id, failed.passing) if trace_id
            }
            traces = {trace.trace_id: trace for trace in store.get_traces(wanted)}
            jobs = [
                (failed, traces[failed.trace_id], traces.get(failed.passing or ""), model) for failed in batch
            ]
            pool = ThreadPoolExecutor(model.concurrency if model else 1)
            try:
                for entry in (pool.map if model else map)(lambda job: _entry(*job), jobs):
                    yield entry
                    bar.update()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


def _entry(failed: Failed, trace: Trace, passing: Trace | None, model: Model | None) -> _Entry:
    found = suggest(trace, case=failed.case, passing=passing, error=failed.error)
    entry = _Entry(failed, trace.request, found, {"clear": "trace", "hint": "hint"}.get(found.strength))
    if model is None or found.strength == "clear":
        return entry
    case = failed.case or Case.from_trace(trace)
    reasons = (f"{a.name}: {a.rationale or 'failed'}" for a in trace.assessments if a.value is False)
    try:
        opinion = ask(
            model, trace, expected=case.expected, complaint=failed.complaint or "; ".join(reasons), hint=found
        )
    except ModelError as error:
        return entry._replace(model_error=str(error))
    return entry._replace(finding=opinion, basis="model")
