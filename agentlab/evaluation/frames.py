"""A run's results as frames, and what they add up to."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec.structs import replace

from agentlab import stats
from agentlab.evaluation.policy import Outcome
from agentlab.evaluation.results import Result, RunInfo
from agentlab.evaluation.score import KINDS, Kind, Metric, Score
from agentlab.records.payload import to_text

CRASHED = "The agent gave no answer."

_DTYPES = {"boolean": pl.Boolean, "number": pl.Float64, "label": pl.String, None: pl.Boolean}
_SUMMARY = {
    "scorer": pl.String,
    **dict.fromkeys(("mean", "low", "high"), pl.Float64),
    **dict.fromkeys(("n", "errors", "not_applicable"), pl.Int64),
}


def settle(metrics: Sequence[Metric], results: Sequence[Result]) -> list[Metric]:
    """Give each scorer's values one kind, which it need not declare, and fill in the scores of crashes."""
    settled = [_infer(metric, results) for metric in metrics]
    failures = {metric.name: crash_score(metric) for metric in settled}
    for result in results:
        if result.error is not None:
            result.scores = failures | result.scores
    return settled


def crash_score(metric: Metric) -> Score:
    lowest = metric.range[0] if metric.range and metric.pass_fail else None
    return Score(False if metric.kind == "boolean" else lowest, CRASHED)


def _infer(metric: Metric, results: Sequence[Result]) -> Metric:
    name = metric.name
    types = {type(score.value) for result in results if (score := result.scores.get(name))}
    kinds = {KINDS[each] for each in types & KINDS.keys()}
    if len(kinds) < 2:
        return replace(metric, kind=next(iter(kinds), metric.kind))
    values = [(r, s.value) for r in results if (s := r.scores.get(name)) and s.value is not None]
    binary = "boolean" in kinds and all(isinstance(value, str) or value in (0, 1) for _, value in values)
    kind: Kind = "boolean" if binary else "number"
    for result, value in values:
        score = result.scores[name]
        if isinstance(value, str):
            error = f"The scorer returned {value!r:.80}, and a {kind} for other cases."
            result.scores[name] = replace(score, value=None, error=error)
        else:
            result.scores[name] = replace(score, value=bool(value) if binary else float(value))
    return replace(metric, kind=kind)


def _decide(info: RunInfo, results: Sequence[Result]) -> list[Outcome]:
    known: dict[tuple[Any, ...], Outcome] = {}  # most results have the same few scores
    decided = []
    for result in results:
        crashed = result.error is not None
        key = (crashed, *[(name, score.value, not score.error) for name, score in result.scores.items()])
        if key not in known:
            known[key] = info.policy.decide(info.metrics, result.scores, crashed=crashed)
        decided.append(known[key])
    return decided


def outcomes(info: RunInfo, results: Sequence[Result]) -> pl.DataFrame:
    decided = _decide(info, results)
    cases = [result.case for result in results]
    frame = _frame(
        case_id=(pl.String, [case.case_id for case in cases]),
        trial=(pl.Int64, [r.trial for r in results]),
        trace_id=(pl.String, [r.trace_id for r in results]),
        question=(pl.String, [case.question for case in cases]),
        answer=(pl.String, [r.answer for r in results]),
        state=(pl.String, ["OK" if r.error is None else "ERROR" for r in results]),
        passed=(pl.Boolean, [outcome.passed for outcome in decided]),
        expected=(pl.String, [case.expected for case in cases]),
        overall=(pl.Float64, [outcome.overall for outcome in decided]),
        vetoed=(pl.String, [".".join(outcome.vetoed) for outcome in decided]),
        error=(pl.String, [r.error for r in results]),
        duration_ms=(pl.Float64, [r.duration_ms for r in results]),
        input_tokens=(pl.Int64, [r.input_tokens for r in results]),
        output_tokens=(pl.Int64, [r.output_tokens for r in results]),
        cost=(pl.Float64, [r.cost for r in results]),
        session_id=(pl.String, [r.session_id for r in results]),
        cluster=(pl.String, [case.cluster for case in cases]),
    )
    names = dict.fromkeys(name for case in cases for name in case.tags)
    tags = [pl.Series(name, [case.tags.get(name) for case in cases], pl.String) for name in names]
    spent = pl.col("input_tokens", "output_tokens")
    return frame.with_columns(
        # Splitting is far quicker than building a list column, and no name has a dot.
        vetoed=pl.col("vetoed").str.split(".").list.filter(pl.element() != ""),
        tokens=pl.when(pl.any_horizontal(spent.is_not_null())).then(pl.sum_horizontal(spent)),
        taught=pl.col("case_id").is_in(pl.Series(info.taught, dtype=pl.String).implode()),
        tags=pl.DataFrame(tags).to_struct() if tags else pl.lit(None),
    )


def values(metric: Metric, results: Sequence[Result]) -> pl.Series:
    """One scorer's column."""
    found = [score.value if (score := r.scores.get(metric.name)) else None for r in results]
    return pl.Series(metric.name, found, _DTYPES[metric.kind], strict=False)


def scores(info: RunInfo, results: Sequence[Result]) -> pl.DataFrame:
    keys = _frame(
        case_id=(pl.String, [r.case.case_id for r in results]),
        trial=(pl.Int64, [r.trial for r in results]),
        trace_id=(pl.String, [r.trace_id for r in results]),
        cluster=(pl.String, [r.case.cluster for r in results]),
    )
    parts = [keys.hstack(_scores_of(metric, results)) for metric in info.metrics]
    frame = pl.concat(parts) if parts else keys.clear().hstack(_scores_of(Metric(name="", version=""), []))
    return frame.select(pl.exclude("cluster"), "cluster")


def _scores_of(metric: Metric, results: Sequence[Result]) -> pl.DataFrame:
    unscored = Score(error="Not scored.")
    given = [result.scores.get(metric.name, unscored) for result in results]
    found, nothing = [score.value for score in given], [None] * len(given)
    is_label = metric.kind == "label"
    passes = {value: metric.passes(value) for value in set(found)}
    frame = _frame(
        scorer=(pl.String, [metric.name] * len(given)),
        value=(pl.Float64, nothing if is_label else [None if v is None else float(v) for v in found]),
        label=(pl.String, found if is_label else nothing),
        passed=(pl.Boolean, [passes[value] for value in found]),
        reason=(pl.String, [score.reason for score in given]),
        error=(pl.String, [score.error for score in given]),
        raw=(pl.String, [score.raw for score in given]),
        details=(pl.String, [to_text(score.details) if score.details else None for score in given]),
        input_tokens=(pl.Int64, [score.input_tokens for score in given]),
        output_tokens=(pl.Int64, [score.output_tokens for score in given]),
        cost=(pl.Float64, [score.cost for score in given]),
    )
    failed = pl.col("reason").eq(CRASHED) & metric.pass_fail
    return frame.with_columns(passed=pl.when(failed).then(False).otherwise("passed"))


def summary(metrics: Sequence[Metric], scored: pl.DataFrame) -> pl.DataFrame:
    """One row for each scorer, from the frame of `scores`."""
    rows = []
    for metric in metrics:
        own = scored.filter(pl.col("scorer") == metric.name)
        given = pl.col("value").is_not_null() | pl.col("label").is_not_null()
        skipped = ~given & pl.col("error").is_null() & pl.col("reason").ne_missing(CRASHED)
        rows.append(
            (
                metric.name,
                *mean_of(own, "value", (0, 1) if metric.kind == "boolean" else metric.range),
                own.filter(given)["case_id"].n_unique(),
                own["error"].count(),
                own.filter(skipped).height,
            )
        )
    return pl.DataFrame(rows, _SUMMARY, orient="row")


def judge_usage(metrics: Sequence[Metric], scored: pl.DataFrame) -> pl.DataFrame:
    """One row for each judge's score, from the frame of `scores`."""
    versions = {metric.name: metric.version for metric in metrics if metric.source == "judge"}
    judged = scored.join(
        pl.DataFrame(list(versions.items()), {"scorer": pl.String, "version": pl.String}, orient="row"),
        "scorer",
        maintain_order="left",
    )
    given = pl.coalesce("value", "label").is_not_null() & pl.col("reason").ne_missing(CRASHED)
    # The scores of one call have one version, and only the first has its usage.
    reported = pl.col("input_tokens").is_not_null().any().over("version")
    silent = pl.col("silent").any()
    unpriced = (pl.col("cost").is_null() & (pl.col("input_tokens") > 0)).any()
    return (
        judged.with_columns(silent=given & ~reported)
        .group_by("scorer", maintain_order=True)
        .agg(
            pl.when(~silent).then(pl.col("input_tokens", "output_tokens").sum()),
            cost=pl.when(~silent & ~unpriced).then(pl.sum("cost")),
        )
    )


def mean_of(frame: pl.DataFrame, column: str, bounds: tuple[float, float] | None) -> tuple[float | None, ...]:
    """A column's mean and 95% interval, with each case's trials averaged first."""
    cases = (
        frame.drop_nulls(column)
        .group_by("case_id", maintain_order=True)
        .agg(pl.col(column).cast(pl.Float64).mean(), pl.col("cluster").first())
    )
    if cases.is_empty():
        return None, None, None
    clusters = cases["cluster"].rank("dense").to_numpy()
    return stats.mean_interval(cases[column].to_numpy(), clusters=clusters, bounds=bounds)[:3]


def _frame(**columns: tuple[Any, list[Any]]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, data, dtype) for name, (dtype, data) in columns.items()])
