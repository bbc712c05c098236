"""The causes of failures, and the failed cases."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from agentlab.analysis import numbers
from agentlab.analysis.causes import Diagnosis
from agentlab.analysis.steps import shorten
from agentlab.evaluation.results import Result
from agentlab.reports import cases
from agentlab.reports.blocks import Badge, Block, Explained, Item, Table, Text, Verdict

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

UNKNOWN = "not known"

_GROUPS = 10


def overview(diagnosis: Diagnosis) -> list[Block]:
    if not diagnosis:
        return [Verdict("No failures", tone="good")]
    headline = (
        f"{numbers.count(len(diagnosis), 'failure')} in {numbers.count(diagnosis.groups.height, 'group')}"
    )
    return [Verdict(headline), *groups(diagnosis)]


def groups(diagnosis: Diagnosis) -> list[Block]:
    """The largest groups, each with an example."""
    found = diagnosis.groups
    if found.is_empty():
        return []
    rows: list[list[str | Badge | Explained]] = [
        [
            f"{row['n']:,}",
            Explained(row["group"], shorten(row["evidence"], 200) if row["basis"] else ""),
            Badge(row["cause"] or UNKNOWN),
            row["basis"] or numbers.UNKNOWN,
        ]
        for row in found.head(_GROUPS).iter_rows(named=True)
    ]
    blocks: list[Block] = [
        Table(["Failures", "What happened, with an example", "Likely cause", "Basis"], rows, [0])
    ]
    if rest := found.slice(_GROUPS)["n"].to_list():
        blocks.append(
            Text(f"And {sum(rest):,} more in {numbers.count(len(rest), 'smaller group')}.", "aside")
        )
    if (errors := diagnosis.cases["model_error"].drop_nulls()).len():
        blocks.append(Text(f"The model gave no opinion on {errors.len():,} of them: {errors[0]}", "note"))
    return blocks


def explained(diagnosis: Diagnosis) -> list[Block]:
    """`groups`, for a reader who does not know how they were made."""
    caveat = (
        "Causes are suggestions until a person confirms them. Where the basis is a hint, the trace shows "
        "only a weak sign, such as a call that differs from one in a trace that passed."
    )
    return [*groups(diagnosis), Text(caveat, "aside")] if diagnosis else []


def items(diagnosis: Diagnosis, results: Mapping[str, Result]) -> list[Item]:
    """A line for each failure. Those shown with their steps are taken from every group in turn."""
    chosen = diagnosis.cases.sort(
        pl.int_range(pl.len()).over("group"), -pl.len().over("group").cast(pl.Int64), maintain_order=True
    )
    traces = {t.trace_id: t for t in diagnosis.store.get_traces(chosen["trace_id"].head(cases.TRACED))}
    lines = []
    for row in chosen.iter_rows(named=True):
        result, trace = results.get(row["trace_id"]), traces.get(row["trace_id"])
        blocks = cases.answers([""], [result], 2000 if trace else 300) if result else []
        blocks += [Text(f"Evidence: {row['evidence']}")] if row["basis"] else []
        blocks += [cases.trace_steps(trace, row["span_id"] if row["basis"] else None)] if trace else []
        blocks.append(Text(f"Trace {row['trace_id']}", "aside"))
        title = shorten(row["question"] or "(no question was recorded)", 200)
        lines.append(
            Item(
                Badge(row["cause"] or UNKNOWN),
                row["case_id"] or row["trace_id"][:8],
                title,
                row["group"],
                blocks,
            )
        )
    return lines


def plot(diagnosis: Diagnosis) -> "Figure":
    from agentlab.reports.figures import Point, Series, bars

    counts = (
        diagnosis.cases["cause"]
        .fill_null(UNKNOWN)
        .value_counts()
        .sort("count", "cause", descending=[True, False])
    )
    return bars("Failures by likely cause", [Series("failures", [Point(*row) for row in counts.iter_rows()])])
