"""The causes of failures, and the failed cases."""

from collections.abc import Mapping

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab.analysis import numbers
from agentlab.analysis.causes import Diagnosis
from agentlab.analysis.steps import shorten
from agentlab.evaluation.results import Result
from agentlab.reports import cases
from agentlab.reports.blocks import Badge, Block, Explained, Item, Table, Text, Verdict
from agentlab.reports.language import said, t
lazy from agentlab.reports.figures import Point, Series, bars

UNKNOWN = "not known"

_GROUPS = 10


def overview(diagnosis: Diagnosis) -> list[Block]:
    if not diagnosis:
        return [Verdict("No failures", tone="good")]
    headline = (
        f"{numbers.count(len(diagnosis), 'failure')} in {numbers.count(diagnosis.groups.height, 'group')}"
    )
    return [Verdict(headline), *explained(diagnosis)]


def _groups(diagnosis: Diagnosis) -> list[Block]:
    """The largest groups, each with an example."""
    found = diagnosis.groups
    if found.is_empty():
        return []
    rows: list[list[str | Badge | Explained]] = [
        [
            f"{row['n']:,}",
            Explained(said(row["group"]), shorten(said(row["evidence"]), 200) if row["basis"] else ""),
            Badge(said(row["cause"] or UNKNOWN)),
            said(row["basis"] or numbers.UNKNOWN),
        ]
        for row in found.head(_GROUPS).iter_rows(named=True)
    ]
    blocks: list[Block] = [
        Table(
            [
                t("Failures", "失败数"),
                t("What happened, with an example", "现象与示例"),
                t("Suggested cause", "推测的原因"),
                t("Basis", "依据"),
            ],
            rows,
            [0],
        )
    ]
    if rest := found.slice(_GROUPS)["n"].to_list():
        blocks.append(
            Text(
                t(
                    f"And {sum(rest):,} more in {numbers.count(len(rest), 'smaller group')}.",
                    f"另有 {sum(rest):,} 个，分属 {len(rest):,} 个更小的组。",
                ),
                "aside",
            )
        )
    if (errors := diagnosis.cases["model_error"].drop_nulls()).len():
        blocks.append(
            Text(
                t(
                    f"The model gave no opinion on {errors.len():,} of them: {errors[0]}",
                    f"模型未对其中 {errors.len():,} 个给出意见：{errors[0]}",
                ),
                "note",
            )
        )
    return blocks


def explained(diagnosis: Diagnosis) -> list[Block]:
    """The groups, and how far to trust them."""
    caveat = t(
        "Causes are suggestions until a person confirms them. A trace shows crashes, failing tools and "
        "loops, which need not be why it failed; it does not show a misread request or a broken policy. A "
        "hint is a weak sign, such as a call that differs from one in a trace that passed.",
        "原因在有人确认之前只是推测。追踪能显示崩溃、工具失败和循环，但它们未必就是失败的原因；"
        "误解请求或违反规定则看不出来。“线索”是较弱的迹象，例如某次调用与通过的追踪不同。",
    )
    return [*_groups(diagnosis), Text(caveat, "aside")] if diagnosis else []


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
        blocks += [Text(t("Evidence: ", "证据：") + said(row["evidence"]))] if row["basis"] else []
        blocks += [cases.trace_steps(trace, row["span_id"] if row["basis"] else None)] if trace else []
        blocks.append(Text(t("Trace ", "追踪 ") + row["trace_id"], "aside"))
        title = shorten(row["question"] or t("(no question was recorded)", "（未记录问题）"), 200)
        lines.append(
            Item(
                Badge(said(row["cause"] or UNKNOWN)),
                row["case_id"] or row["trace_id"][:8],
                title,
                said(row["group"]),
                blocks,
            )
        )
    return lines


def plot(diagnosis: Diagnosis) -> Figure:
    counts = (
        diagnosis.cases["cause"]
        .fill_null(UNKNOWN)
        .value_counts()
        .sort("count", "cause", descending=[True, False])
    )
    return bars(
        "Failures by suggested cause", [Series("failures", [Point(*row) for row in counts.iter_rows()])]
    )
