"""One candidate against the baseline, on the cases that they share."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from agentlab import stats
from agentlab.analysis import measures, pins
from agentlab.analysis.measures import PASSED, Measure
from agentlab.errors import InputError
from agentlab.evaluation.run import Run

CHANGES = (
    "broken",
    "fixed",
    "flaky",
    "lower",
    "higher",
    "still failing",
    "undecided",
    "still passing",
    "same",
)
"""What can become of a case, from the most worth reading to the least."""

SCHEMA = {
    "scorer": pl.String,
    **dict.fromkeys(("baseline", "candidate", "delta", "low", "high", "p_value"), pl.Float64),
    **dict.fromkeys(("fixed", "broken", "n"), pl.Int64),
    "verdict": pl.String,
    **dict.fromkeys(("p_adjusted", "detectable"), pl.Float64),
    **dict.fromkeys(("flaky", "errors"), pl.Int64),
    "version": pl.String,
}

_BEFORE, _AFTER = pl.col("passes"), pl.col("passes_after")
_FIXED, _BROKEN = (_BEFORE == 0) & (_AFTER == 1), (_BEFORE == 1) & (_AFTER == 0)
_FLAKY = _BEFORE.is_between(0, 1, closed="none") | _AFTER.is_between(0, 1, closed="none")


class Row(NamedTuple):
    """One measure in both runs.

    Attributes:
        test: The same for rows that ask the same question of the same numbers; None if it gets no verdict.
    """

    measure: Measure
    version: str
    baseline: float | None
    candidate: float | None
    change: stats.Paired
    fixed: int | None
    broken: int | None
    flaky: int | None
    errors: int
    test: object
    p_adjusted: float | None = None
    verdict: str | None = None


def judged(rows: Sequence[Row]) -> list[Row]:
    """Give the rows their verdicts, allowing for how many different tests they make together."""
    tests = {row.test: row.change.p_value for row in rows if row.test and row.change.p_value is not None}
    adjusted = dict(zip(tests, stats.holm(list(tests.values())), strict=True))
    return [
        row if p is None else row._replace(p_adjusted=p, verdict=stats.verdict(row.change, p))
        for row, p in ((row, adjusted.get(row.test)) for row in rows)
    ]


def frame(rows: Sequence[Row]) -> pl.DataFrame:
    fields = [{**row._asdict(), **row.change._asdict(), "scorer": row.measure.name} for row in rows]
    return pl.DataFrame([[row[name] for name in SCHEMA] for row in fields], SCHEMA, orient="row")


class Contrast:
    """A baseline and one candidate.

    Attributes:
        shared: The cases of both runs, with `cluster` and `taught`.
        held_out: Those that neither version was taught on.
        notes: Whatever a reader must know to trust the figures.
    """

    def __init__(self, baseline: Run, candidate: Run, labels: tuple[str, str]) -> None:
        self.baseline, self.candidate, self.labels = baseline, candidate, labels
        self.match = pins.match(baseline, candidate, labels)
        before, after = measures.cases_of(baseline), measures.cases_of(candidate)
        both = after.join(before, on="case_id", suffix="_before", maintain_order="left")
        rewritten = pl.Series(list(pins.rewritten(baseline, candidate)), dtype=pl.String)
        self.shared = both.filter(~pl.col("case_id").is_in(rewritten.implode())).select(
            "case_id",
            # Either run may know that cases are related.
            cluster=pl.when(pl.col("cluster") == pl.col("case_id"))
            .then("cluster_before")
            .otherwise("cluster"),
            taught=pl.col("taught") | pl.col("taught_before"),
        )
        self.held_out = self.shared.filter(~pl.col("taught"))
        self.left_out = before.height + after.height - both.height - self.shared.height
        reasons = {
            f"only in {labels[0]}": before.height - both.height,
            f"only in {labels[1]}": after.height - both.height,
            "with another question or expected answer": rewritten.len(),
        }
        why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        if self.shared.is_empty():
            raise InputError(
                f"{labels[0]} and {labels[1]} share no case ({why or 'neither has a result'}). Evaluate "
                "both on one dataset; for loaded runs, name the column that identifies a case with `case=`."
            )
        self.notes = [*self.match.differences]
        if self.left_out:
            self.notes.append(
                f"Compared {self.shared.height:,} shared cases, and left out {self.left_out:,} ({why})."
            )
        self._values: dict[Measure, pl.DataFrame] = {}

    def comparable(self, measure: Measure) -> bool:
        if measure.scorer:
            return measure.name in self.match.scorers
        return self.match.passing or measure.name in measures.USAGE

    def values(self, measure: Measure) -> pl.DataFrame:
        """The shared cases with `per_case` of the baseline and, as `*_after`, of the candidate."""
        if measure not in self._values:
            joined = self.shared
            for run in (self.baseline, self.candidate):
                own = measures.per_case(run, measure)
                joined = joined.join(own, on="case_id", how="left", suffix="_after", maintain_order="left")
            self._values[measure] = joined
        return self._values[measure]

    def row(self, measure: Measure, *, taught: bool = False) -> Row:
        return self.test(measure, self.values(measure).filter(pl.col("taught") == taught))

    def test(self, measure: Measure, values: pl.DataFrame) -> Row:
        """Compare some of the rows of `values(measure)`."""
        errors = values.select(pl.sum("errors") + pl.sum("errors_after")).item()
        pairs = values.drop_nulls(["value", "value_after"])
        if not self.comparable(measure) or pairs.is_empty():
            means = values.select(pl.mean("value", "value_after")).row(0)
            unknown = stats.Paired(None, None, None, None, None, pairs.height)
            return Row(measure, self.labels[1], means[0], means[1], unknown, None, None, None, errors, None)
        before, after = pairs["value"].to_numpy(), pairs["value_after"].to_numpy()
        change = stats.paired(
            before, after, clusters=measures.clusters(pairs), bounds=measure.bounds, graded=measure.graded
        )
        counts = values.select(fixed=_FIXED.sum(), broken=_BROKEN.sum(), flaky=_FLAKY.sum()).row(0)
        fixed, broken, flaky = counts if pairs["passes"].count() else (None, None, None)
        same_numbers = (pairs["case_id"].hash().sum(), (after - before).round(12).tobytes())
        test = (self.labels[1], same_numbers) if self.match.environment else None
        means = float(before.mean()), float(after.mean())
        return Row(measure, self.labels[1], *means, change, fixed, broken, flaky, errors, test)

    @cached_property
    def cases(self) -> pl.DataFrame:
        """One row for each shared case, shown by the trials that explain its change best."""
        scorers = measures.scorer_measures(self.baseline, self.candidate)
        cases = self.values(PASSED).select(
            "case_id", "taught", change=self._changes(scorers), baseline="value", candidate="value_after"
        )
        improved = (pl.col("candidate") > pl.col("baseline")).fill_null(False)
        shown = ["answer", "error", "trace_id"]
        for side, run, wants_best in (
            ("baseline", self.baseline, ~improved),
            ("candidate", self.candidate, improved),
        ):
            trials = measures.trials_by_outcome(run).join(
                cases.select("case_id", best=wants_best), on="case_id", maintain_order="left"
            )
            picked = trials.filter(
                pl.when("best")
                .then(pl.col("case_id").is_last_distinct())
                .otherwise(pl.col("case_id").is_first_distinct())
            )
            about = ["expected", "tags"] if side == "candidate" else []
            renamed = picked.select("case_id", *about, pl.col("question", *shown).name.prefix(f"{side}_"))
            cases = cases.join(renamed, on="case_id", maintain_order="left")
        sides = {"baseline": "value", "candidate": "value_after"}
        scores = [
            self.values(m)[column].alias(f"{side}_{m.name}")
            for m in scorers
            for side, column in sides.items()
        ]
        return (
            cases.select(
                "case_id",
                # A loaded run has no question for a case that crashed.
                pl.coalesce(pl.col("candidate_question").replace("", None), "baseline_question").alias(
                    "question"
                ),
                *("change", "baseline", "candidate", "expected"),
                *(f"{side}_{name}" for name in shown for side in sides),
                *(score for score in scores if score.name not in cases.columns),
                *("taught", "tags", pl.lit(self.labels[1]).alias("version")),
            )
        ).sort(pl.col("change").cast(pl.Enum(CHANGES)), maintain_order=True)

    def _changes(self, scorers: Sequence[Measure]) -> pl.Series:
        """By pass or fail; where no case has either, by the first number that both runs give."""
        measure = PASSED
        change = (
            pl.when(_FLAKY).then(pl.lit("flaky"))
            .when(_FIXED).then(pl.lit("fixed"))
            .when(_BROKEN).then(pl.lit("broken"))
            .when(_BEFORE + _AFTER == 2).then(pl.lit("still passing"))
            .when(_BEFORE + _AFTER == 0).then(pl.lit("still failing"))
        )  # fmt: skip
        numbers = [m for m in scorers if m.graded and self.comparable(m)]
        if numbers and not self.values(PASSED).select((_BEFORE + _AFTER).count()).item():
            measure = numbers[0]
            direction = (pl.col("value_after") - pl.col("value")).round(12).sign()
            moved = direction.replace_strict({-1.0: "lower", 0.0: "same", 1.0: "higher"}, default=None)
        else:
            moved = change
        known = pl.when(pl.lit(self.comparable(measure))).then(moved).fill_null("undecided")
        return self.values(measure).select(known).to_series()
