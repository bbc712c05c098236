"""Scores, errors, latency and cost across versions or time."""

import os
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab import stats, tables
from agentlab.analysis.causes import Diagnosis, diagnose_traces, failed_traces
from agentlab.analysis.measures import clusters
from agentlab.analysis.shown import Shown
from agentlab.errors import InputError
from agentlab.evaluation.ledger import read_results
from agentlab.evaluation.production import IS_PRODUCTION
from agentlab.store import Store
lazy from agentlab.models import Model
lazy from agentlab.reports import period
lazy from agentlab.reports.blocks import Block

Moment = datetime | date | timedelta | str
Plot = Literal["scores", "errors", "latency", "cost", "traffic"]

PERIODS = {"minute": "1m", "hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}

_SCORES: dict[str, Any] = {
    "name": pl.String,
    "source": pl.String,
    "boolean": pl.Boolean,
    **dict.fromkeys(("mean", "low", "high"), pl.Float64),
    **dict.fromkeys(("n", "errors"), pl.Int64),
}
_FAILED = pl.col("state") == "ERROR"
_TIMES = pl.col("duration_ms").filter(pl.col("state") == "OK")
_COSTED = pl.col("cost").is_not_null()


def moment(value: Moment) -> datetime:
    """A time in UTC. A duration counts back from now, and a time with no zone is taken as UTC."""
    if isinstance(value, timedelta):
        return datetime.now(UTC) - abs(value)
    try:
        parsed = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise InputError(
            f"{value!r} is not a time; give one such as '2026-03-01' or a `timedelta`."
        ) from None
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def trends(
    store: Store,
    by: str | None,
    where: str | None,
    since: Moment | None,
    until: Moment | None,
    *,
    production: bool = False,
) -> Trends:
    time, tests = pl.col("request_time"), dict[str, pl.Expr]()
    if since is not None:
        tests[f"from {moment(since):%Y-%m-%d %H:%M} UTC"] = time >= moment(since)
    if until is not None:
        tests[f"before {moment(until):%Y-%m-%d %H:%M} UTC"] = time < moment(until)
    if production:
        tests["not part of an evaluation"] = IS_PRODUCTION
    scope = "; ".join(filter(None, (where, *tests)))
    return Trends(store, store.traces(where).filter(True, *tests.values()), by, scope)


class Trends(Shown):
    """Figures for each version, period or value of a tag, from traces alone.

    Traces of one case or session count as related. Periods are in UTC, and weeks start on Monday.

    Attributes:
        by: What the traces are grouped by.
        scope: The filter that chose them.
    """

    def __init__(
        self, store: Store, traces: pl.DataFrame, by: str | None = None, scope: str | None = None
    ) -> None:
        self.store, self.scope = store, scope
        self.traces = traces if "cluster" in traces else traces.with_columns(cluster=_related(store, traces))
        self.by = by or _natural_period(traces)
        order = "request_time" if self.by in ("version", "run_name") else "key"
        self._rows = self.traces.with_columns(key=_key(traces, self.by)).sort(order, nulls_last=True)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """Traffic, the error rate with its interval, latency percentiles, tokens and cost.

        Latency is that of traces that ended well. `total_cost` is null if a trace with tokens has no price.
        """
        rates = [_estimate(rows, _FAILED, (0, 1)) for _, rows in self._groups(finished=True)]
        unpriced = (pl.col("tokens").is_not_null() & ~_COSTED).any()
        totals = self._rows.group_by("key", maintain_order=True).agg(
            pl.len().cast(pl.Int64).alias("n"),
            _FAILED.sum().cast(pl.Int64).alias("errors"),
            *(_TIMES.quantile(p / 100, "linear").alias(f"p{p}_ms") for p in (50, 95, 99)),
            pl.mean("tokens", "cost"),
            total_cost=pl.when(_COSTED.any() & ~unpriced).then(pl.sum("cost")),
        )
        for at, name in enumerate(("error_rate", "error_low", "error_high")):
            totals.insert_column(3 + at, pl.Series(name, [rate[at] for rate in rates], pl.Float64))
        return totals.rename({"key": self.column})

    @cached_property
    def scores(self) -> pl.DataFrame:
        """The mean and interval of each boolean or numeric score, and apart from them of human feedback.

        `errors` counts the traces that a scorer failed on, which are left out of its mean.
        """
        failures = self.store.assessment_frame("error is not null and source != 'human' and span_id is null")
        failed = {
            name: set(own["trace_id"]) for (name,), own in failures.group_by("name", maintain_order=True)
        }
        # A scorer that has only ever failed has no column, and must not go unmentioned.
        labels = {("scores", name): (pl.lit(None), True) for name in failed} | {
            (source, field.name): (pl.col(source).struct[field.name], field.dtype == pl.Boolean)
            for source in ("scores", "feedback")
            for field in getattr(self.traces.schema[source], "fields", ())
            if field.dtype == pl.Boolean or field.dtype.is_numeric()
        }
        found = []
        for key, rows in self._groups():
            for (source, name), (value, boolean) in labels.items():
                mean = _estimate(rows, value, (0, 1) if boolean else None)
                tried = failed.get(name) if source == "scores" else None
                errors = len(tried.intersection(rows.filter(value.is_null())["trace_id"])) if tried else 0
                if mean.n or errors:
                    found.append((key, name, source, boolean, *mean, errors))
        return pl.DataFrame(found, {self.column: self._rows.schema["key"], **_SCORES}, orient="row")

    @property
    def column(self) -> str:
        """The name of the first column of each frame."""
        return f"trace_{self.by}" if self.by in ("name", "source") else self.by

    @cached_property
    def total(self) -> Trends:
        """The same figures over all of the traces together."""
        return Trends(self.store, self.traces.with_columns(all=pl.lit("all")), "all")

    def error_rates_by_half(self) -> tuple[stats.Estimate, stats.Estimate]:
        """The error rate of the earlier half of the finished traces, and of the later half."""
        rows = self.traces.filter(pl.col("state") != "IN_PROGRESS").sort("request_time")
        half = rows.height // 2
        return _estimate(rows[:half], _FAILED, (0, 1)), _estimate(rows[half:], _FAILED, (0, 1))

    def causes(self, *, model: Model | None = None) -> Diagnosis:
        return diagnose_traces(self.store, failed_traces(self.traces), model=model)

    def plot(self, what: Plot | str | None = None) -> Figure:
        """One of the report's figures, or a score by its name. By default the scores, if there are any."""
        return period.plot(self, what or ("scores" if self.scores.height else "errors"))

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        model: Model | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> Path:
        """Write one HTML file that opens offline."""
        return period.report(self, model, language).write(path)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write both frames as the sheets of an xlsx file, or `frame` as csv."""
        sheets = {"traffic": self.frame, "scores": self.scores}
        return tables.write(sheets if Path(path).suffix.lower() == ".xlsx" else self.frame, path)

    def _groups(self, *, finished: bool = False) -> Iterator[tuple[Any, pl.DataFrame]]:
        slim = self._rows.select("key", "trace_id", "cluster", "state", "scores", "feedback")
        for (key,), rows in slim.group_by("key", maintain_order=True):
            yield key, rows.filter(pl.col("state") != "IN_PROGRESS") if finished else rows

    def _blocks(self) -> list[Block]:
        return period.overview(self)


def _estimate(rows: pl.DataFrame, value: pl.Expr, bounds: stats.Bounds | None) -> stats.Estimate:
    values = rows.with_columns(value=value.cast(pl.Float64))["value"].to_numpy()
    return stats.mean_interval(values, clusters=rows["cluster"], bounds=bounds)


def _natural_period(traces: pl.DataFrame) -> str:
    length = traces.select(pl.max("request_time") - pl.min("request_time")).item() or timedelta()
    limits = {
        "minute": timedelta(hours=2),
        "hour": timedelta(3),
        "day": timedelta(70),
        "week": timedelta(500),
    }
    return next((period for period, limit in limits.items() if length < limit), "month")


def _key(traces: pl.DataFrame, by: str) -> pl.Expr:
    if by in PERIODS:
        return pl.col("request_time").dt.truncate(PERIODS[by])
    tags = [f"tags.{field.name}" for field in getattr(traces.schema["tags"], "fields", ())]
    if by in tags:
        return pl.col("tags").struct[by.removeprefix("tags.")].cast(pl.String)
    choices = ["version", "run_name", "name", "source", "user_id", "session_id"]
    if by in choices or (by == "all" and by in traces.columns):
        return pl.col(by)
    raise InputError(f"`by` is {by!r}; give one of {[*PERIODS, *choices, *tags]}.")


def _related(store: Store, traces: pl.DataFrame) -> pl.Series:
    """A number for each trace that is the same for the trials of a case and for the turns of a session."""
    runs = traces["run_id"].drop_nulls().unique()
    cases = {
        result.trace_id: result.case.cluster for run_id in runs for result in read_results(store, run_id)
    }
    case = pl.col("trace_id").replace_strict(cases, default=None, return_dtype=pl.String)
    return clusters(traces.select(cluster=pl.coalesce(case, "session_id", "trace_id")))
