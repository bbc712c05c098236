"""A run's figures case by case, with each case's trials averaged."""

from typing import NamedTuple

import polars as pl

from agentlab import stats
from agentlab.analysis.pins import metrics
from agentlab.errors import InputError
from agentlab.evaluation.frames import CRASHED
from agentlab.evaluation.run import Run
from agentlab.evaluation.score import Metric
from agentlab.records.payload import to_text

USAGE = ("duration_ms", "tokens", "cost")


class Measure(NamedTuple):
    """Something that has a number for each case: a scorer, or a column of a run's outcomes."""

    name: str
    bounds: stats.Bounds | None = (0, 1)
    graded: bool = False
    scorer: bool = False
    boolean: bool = False

    @classmethod
    def of(cls, metric: Metric) -> Measure:
        graded = metric.kind == "number"
        return cls(metric.name, metric.range if graded else (0, 1), graded, True, metric.kind == "boolean")


PASSED = Measure("passed")
OVERALL = Measure("overall", graded=True)
ANSWERED = Measure("answered")


def scorer_measures(*runs: Run) -> list[Measure]:
    """The scorers of any of the runs. Where they disagree on a scorer's kind, a number says more."""
    found: dict[str, Measure] = {}
    for metric in (metric for run in runs for metric in metrics(run).values()):
        held = found.get(metric.name)
        if held is None or (metric.kind and not held.graded):
            found[metric.name] = Measure.of(metric)
    return list(found.values())


def per_case(run: Run, measure: Measure) -> pl.DataFrame:
    """For each case the mean `value`, the share of trials that `passes`, and the trials with `errors`."""
    value, passes, errors = pl.col("value"), pl.col("passed"), pl.col("error").is_not_null()
    if measure.scorer:
        rows = run.scores.filter(pl.col("scorer") == measure.name)
        if measure.boolean:  # a run that only crashed never learnt that the scorer passes or fails
            failed = pl.when(pl.col("reason") == CRASHED).then(False)
            value, passes = value.fill_null(failed.cast(pl.Float64)), passes.fill_null(failed)
    elif measure == ANSWERED:
        rows, value, passes, errors = run.outcomes, ~errors, pl.lit(None), pl.lit(False)
    elif measure.name in USAGE:
        # A crash is quick and cheap, which is no saving.
        rows = run.outcomes.filter(pl.col("error").is_null())
        value, passes = pl.col(measure.name), pl.lit(None)
    else:
        rows, value = run.outcomes, pl.col(measure.name)
        passes = passes if measure == PASSED else pl.lit(None)
        unscored = run.scores.filter(errors)["trace_id"].implode()
        errors = value.is_null() & pl.col("trace_id").is_in(unscored)
    return (
        rows.select("case_id", value=value.cast(pl.Float64), passes=passes.cast(pl.Float64), errors=errors)
        .group_by("case_id", maintain_order=True)
        .agg(pl.col("value", "passes").mean(), pl.col("errors").sum().cast(pl.Int64))
    )


def cases_of(run: Run) -> pl.DataFrame:
    """One row for each case: `case_id`, `cluster` and `taught`."""
    return run.outcomes.select("case_id", "cluster", "taught").unique(
        "case_id", keep="first", maintain_order=True
    )


def estimate(run: Run, measure: Measure, cases: pl.DataFrame) -> stats.Estimate:
    rows = cases.join(per_case(run, measure), on="case_id", maintain_order="left")
    return stats.mean_interval(rows["value"].to_numpy(), clusters=clusters(rows), bounds=measure.bounds)


def clusters(cases: pl.DataFrame) -> pl.Series:
    return cases["cluster"].rank("dense")


def tag_names(*runs: Run) -> list[str]:
    structs = [run.outcomes.schema["tags"] for run in runs]
    return list(
        dict.fromkeys(f.name for dtype in structs if isinstance(dtype, pl.Struct) for f in dtype.fields)
    )


def with_tag(cases: pl.DataFrame, tag: str, *runs: Run) -> pl.DataFrame:
    """Add a tag, or any other column of the dataset, as `tag`. The last run that has it decides."""
    known = {
        r.case.case_id: value for run in runs for r in run.records if (value := r.case.get(tag)) is not None
    }
    if not known:
        columns = dict.fromkeys(name for run in runs for r in run.records for name in r.case.columns)
        raise InputError(f"No case has a tag or column {tag!r}. They have {[*tag_names(*runs), *columns]}.")
    values = [to_text(known[case_id]) if case_id in known else None for case_id in cases["case_id"]]
    return cases.with_columns(pl.Series("tag", values, pl.String))


def reliability(run: Run, cases: pl.DataFrame) -> pl.DataFrame:
    """pass^k and pass@k with their intervals, for each k up to the number of trials."""
    passed = pl.col("passed")
    counts = run.outcomes.group_by("case_id").agg(good=passed.sum(), trials=passed.count())
    counts = cases.join(counts, on="case_id", maintain_order="left")
    good, trials, related = counts["good"].to_numpy(), counts["trials"].to_numpy(), clusters(counts)
    rows = []
    for k in range(1, int(trials.max(initial=0)) + 1):
        every, some = (
            stats.mean_interval(chance(good, trials, k), clusters=related, bounds=(0, 1))
            for chance in (stats.pass_hat_k, stats.pass_at_k)
        )
        rows.append((k, *every[:3], *some))
    names = (f"pass_{kind}_k{end}" for kind in ("hat", "at") for end in ("", "_low", "_high"))
    return pl.DataFrame(
        rows, {"k": pl.Int64, **dict.fromkeys(names, pl.Float64), "n": pl.Int64}, orient="row"
    )


def trials_by_outcome(run: Run) -> pl.DataFrame:
    """The outcomes with each case's worst trial first: crashes, failures, undecided ones, passes."""
    merit = pl.col("passed").cast(pl.Float64).fill_null(0.5)
    return run.outcomes.sort(merit, pl.col("error").is_null(), "overall", maintain_order=True)
