"""Whether a version is better than another, how sure that is, and which cases changed."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab import tables
from agentlab.analysis import measures
from agentlab.analysis.causes import Diagnosis, diagnose_run
from agentlab.analysis.contrast import Contrast, Row, frame, judged
from agentlab.analysis.measures import ANSWERED, OVERALL, PASSED, Measure
from agentlab.analysis.pins import metrics
from agentlab.analysis.shown import Shown
from agentlab.analysis.sidebyside import CaseDiff, ConfigDiff, config_diff
from agentlab.errors import InputError, NotFoundError
from agentlab.evaluation.run import Run
from agentlab.evaluation.runs import resolve_runs
from agentlab.records.span import utc
from agentlab.store import Store
lazy from agentlab.models import Model
lazy from agentlab.reports import comparison
lazy from agentlab.reports.blocks import Block

Plot = Literal["scores", "changes", "cases", "latency", "tokens", "cost", "reliability"]


def compare(
    store: Store, versions: Sequence[Run | str], *, agent: str | None = None, dataset: str | None = None
) -> Comparison:
    if len(versions) < 2:
        raise InputError("Give at least two versions or runs, the baseline first: lab.compare('v1', 'v2').")
    return Comparison(resolve_runs(store, versions, agent=agent, dataset=dataset))


def label(run: Run) -> str:
    return run.version or run.name


def _distinct_labels(runs: Sequence[Run]) -> list[str]:
    tags = Counter(map(label, runs))
    names = [label(run) if tags[label(run)] == 1 else run.name for run in runs]
    return [name if names.count(name) == 1 else f"{name} ({at})" for at, name in enumerate(names, 1)]


class Comparison(Shown):
    """One or more candidates, each against the baseline.

    Figures leave out the cases that an agent was taught on, which are in `taught`. Every frame has a
    `version` column that names the candidate.

    Attributes:
        labels: What the baseline and each candidate are called.
        rows: The figures behind `overall` and `summary`.
    """

    def __init__(self, runs: Sequence[Run], labels: Sequence[str] | None = None) -> None:
        self.labels = list(labels or _distinct_labels(runs))
        self.baseline, *self.candidates = runs
        self.contrasts = [
            Contrast(self.baseline, run, (self.labels[0], name))
            for run, name in zip(self.candidates, self.labels[1:], strict=True)
        ]
        self.measures = [PASSED, OVERALL, *measures.scorer_measures(*runs)]
        # Numbers leave crashes out, so without a pass or fail to count them they are tested by themselves.
        pass_fail = any(metric.pass_fail for run in runs for metric in metrics(run).values())
        if not pass_fail and any(run.outcomes["error"].count() for run in runs):
            self.measures.insert(2, ANSWERED)
        self.rows = judged([pair.row(measure) for pair in self.contrasts for measure in self.measures])

    @cached_property
    def summary(self) -> pl.DataFrame:
        """One row for each scorer. `low` and `high` bound `delta`; `verdict` is null if none can be given."""
        return frame([row for row in self.rows if row.measure.scorer])

    @cached_property
    def overall(self) -> pl.DataFrame:
        """Like `summary`, for the share of cases `passed` and the policy's `overall` score."""
        return frame([row for row in self.rows if not row.measure.scorer]).rename({"scorer": "measure"})

    @cached_property
    def taught(self) -> pl.DataFrame:
        """Like `summary`, for the cases that an agent was taught on. They get no verdict."""
        return frame(self.taught_rows)

    @cached_property
    def taught_rows(self) -> list[Row]:
        pairs = [pair for pair in self.contrasts if pair.shared["taught"].any()]
        return [pair.row(measure, taught=True) for pair in pairs for measure in self.measures]

    @cached_property
    def verdicts(self) -> dict[str, str | None]:
        """For each candidate `better`, `worse` or `unclear`; None if the runs were not measured alike.

        One that is better on some measures and worse on others is `unclear`.
        """
        found: dict[str, str | None] = {}
        for pair in self.contrasts:
            given = {row.verdict for row in self.rows if row.version == pair.labels[1]}
            clear = given & {"better", "worse"}
            decided = clear.pop() if len(clear) == 1 else "unclear"
            found[pair.labels[1]] = decided if pair.match.passing and given != {None} else None
        return found

    @property
    def verdict(self) -> str | None:
        """The verdict on the last candidate."""
        return self.verdicts[self.labels[-1]]

    @cached_property
    def cases(self) -> pl.DataFrame:
        """One row for each shared case, broken ones first, with each side's share of trials passed."""
        return pl.concat([pair.cases for pair in self.contrasts], how="diagonal_relaxed")

    @property
    def fixed(self) -> pl.DataFrame:
        """The cases that failed every trial of the baseline, and pass every trial now."""
        return self.cases.filter(change="fixed")

    @property
    def broken(self) -> pl.DataFrame:
        """The cases that passed every trial of the baseline, and fail every trial now."""
        return self.cases.filter(change="broken")

    @property
    def flaky(self) -> pl.DataFrame:
        """The cases that pass in some trials and fail in others, in either version."""
        return self.cases.filter(change="flaky")

    @cached_property
    def usage(self) -> pl.DataFrame:
        """Latency, tokens and cost for a case, over the trials that did not crash, where they are known."""
        rows = [pair.row(Measure(name, None, True)) for pair in self.contrasts for name in measures.USAGE]
        columns = pl.col("baseline", "candidate", "delta", "low", "high", "n", "version")
        return frame(rows).select(pl.col("scorer").alias("measure"), columns)

    @cached_property
    def reliability(self) -> pl.DataFrame:
        """pass^k (every one of k trials passes) and pass@k (at least one does), for each version."""
        sides = [(self.baseline, self.contrasts[0]), *((pair.candidate, pair) for pair in self.contrasts)]
        return pl.concat(
            measures.reliability(run, pair.held_out).select(pl.lit(name).alias("version"), pl.all())
            for name, (run, pair) in zip(self.labels, sides, strict=True)
        )

    @cached_property
    def runs(self) -> pl.DataFrame:
        """The run that each version resolved to, with totals over all of its cases."""
        rows = []
        for name, run in zip(self.labels, (self.baseline, *self.candidates), strict=True):
            times = run.outcomes.filter(pl.col("error").is_null())["duration_ms"]
            rows.append(
                {
                    "version": name,
                    "run_id": run.run_id,
                    "name": run.name,
                    "created_at": utc(run.info.created_ns),
                }
                | {field: getattr(run.info, field) for field in ("dataset", "dataset_version", "trials")}
                | run.totals
                | {f"p{p}_ms": times.quantile(p / 100, "linear") for p in (50, 95)}
            )
        return pl.DataFrame(rows)

    @property
    def differences(self) -> list[str]:
        """What does not match between the runs, and how to mend it."""
        return list(dict.fromkeys(note for pair in self.contrasts for note in pair.notes))

    def by(self, tag: str, scorer: str | None = None) -> pl.DataFrame:
        """Cases passed, or one scorer, for each value of a tag or a dataset column.

        The verdicts allow for the number of values.
        """
        values, rows = self.breakdown(tag, scorer)
        table = frame(rows).drop("scorer")
        return table.insert_column(0, pl.Series("tag" if tag in table.columns else tag, values, pl.String))

    def breakdown(self, tag: str, scorer: str | None = None) -> tuple[list[str | None], list[Row]]:
        """The values and figures behind `by`."""
        scorers = {measure.name: measure for measure in self.measures if measure.scorer}
        if scorer is not None and scorer not in scorers:
            raise NotFoundError(f"There is no scorer {scorer!r}; the runs have {list(scorers)}.")
        measure = PASSED if scorer is None else scorers[scorer]
        values, rows = [], []
        for pair in self.contrasts:
            tagged = measures.with_tag(pair.values(measure), tag, pair.baseline, pair.candidate)
            groups = tagged.filter(~pl.col("taught")).sort("tag", nulls_last=True, maintain_order=True)
            for (value,), group in groups.group_by("tag", maintain_order=True):
                values.append(value)
                rows.append(pair.test(measure, group))
        return values, judged(rows)

    def case(self, case_id: str | int, *, version: str | None = None) -> CaseDiff:
        """One case side by side: answers, scores with reasons, and where the traces part."""
        pair = self.contrast(version)
        found = pair.cases.filter(pl.col("case_id") == str(case_id))
        if found.is_empty():
            raise NotFoundError(f"The runs share no case {case_id!r}; see `.cases`.")
        return CaseDiff(pair, found.row(0, named=True))

    def config_diff(self, *, version: str | None = None) -> ConfigDiff:
        """What changed in the prompt and the tool descriptions."""
        return config_diff(self.contrast(version))

    def causes(self, *, model: Model | None = None, version: str | None = None) -> Diagnosis:
        """Why the candidate's cases failed, judged against the baseline's traces where those passed."""
        pair = self.contrast(version)
        return diagnose_run(pair.candidate, baseline=pair.baseline, model=model)

    def contrast(self, version: str | None = None) -> Contrast:
        """The baseline and one candidate: the last, unless `version` names another."""
        if version is not None and version not in self.labels[1:]:
            raise NotFoundError(f"{version!r} is not a candidate here; give one of {self.labels[1:]}.")
        return self.contrasts[-1 if version is None else self.labels[1:].index(version)]

    def plot(self, what: Plot = "scores", *, by: str | None = None) -> Figure:
        """One of the report's figures; with `by`, cases passed for each value of a tag."""
        return comparison.plot(self, what, by)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        model: Model | None = None,
        language: Literal["en", "zh"] = "en",
    ) -> Path:
        """Write one HTML file that opens offline. A model suggests causes where the traces show none."""
        return comparison.report(self, model, language).write(path)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the tables as the sheets of an xlsx file, or the cases as csv."""
        if Path(path).suffix.lower() != ".xlsx":
            return tables.write(self.cases, path)
        sheets = {
            name: getattr(self, name)
            for name in ("overall", "summary", "cases", "usage", "reliability", "taught", "runs")
        }
        sheets["differences"] = pl.DataFrame({"difference": self.differences})
        return tables.write({name: sheet for name, sheet in sheets.items() if sheet.height}, path, cut=True)

    def _blocks(self) -> list[Block]:
        return comparison.overview(self)
