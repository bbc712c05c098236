"""What the weekly review counts, and how it judges a change."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from agentlab import stats
from agentlab.operations.words import Label

_STATUS, _OWN = pl.col("status"), ~pl.col("rejected") & ~pl.col("handed_over")
HIGH_RISK = pl.col("risk").eq_missing("high") | (pl.col("risk_rule_hits") > 0)


class Measure(NamedTuple):
    """A share of tasks. Only a `fault` can get better or worse; any other just goes up or down."""

    label: Label
    counts: pl.Expr
    fault: bool = False
    among: str = "tasks"


MEASURES = {
    # It falls whenever hand-overs rise, so a fall is no failure either.
    "completed_alone": Measure(("Completed alone", "独立完成"), _OWN & (_STATUS == "completed")),
    "handed_over": Measure(("Handed to a person", "转交人工"), pl.col("handed_over") & ~pl.col("rejected")),
    "rejected": Measure(("Rejected", "被驳回"), pl.col("rejected"), fault=True),
    "blocked": Measure(("Blocked", "已阻塞"), _OWN & (_STATUS == "blocked")),
    "running": Measure(("Still running", "仍在进行"), _OWN & (_STATUS == "running")),
    "high_risk_stopped": Measure(
        ("High-risk stopped", "高风险已拦截"), HIGH_RISK & pl.col("stopped"), among="high_risk"
    ),
    "missing_fields": Measure(("Missing fields", "缺失字段"), pl.col("incomplete_results") > 0, fault=True),
    "skipped_checks": Measure(("Skipped checks", "跳过校验"), pl.col("skipped_checks") > 0, fault=True),
    "unverified": Measure(("Completed unverified", "未经验证即完成"), pl.col("unverified"), fault=True),
}
OUTCOMES = ("completed_alone", "handed_over", "rejected", "blocked", "running")
"""Every task is in exactly one of these."""
COST = "cost_per_task"

_SCHEMA = {
    "measure": pl.String(),
    **dict.fromkeys(("count", "n"), pl.Int64()),
    **dict.fromkeys(("value", "low", "high"), pl.Float64()),
    **dict.fromkeys(("previous_count", "previous_n"), pl.Int64()),
    **dict.fromkeys(("previous", "change", "change_low", "change_high"), pl.Float64()),
    "verdict": pl.String(),
}


def counts(tasks: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """A row for each group, the busiest first. Each count has a twin named `previous_...`."""
    columns = {"rejected_in_time": (~pl.col("current") & pl.col("rejected_in_time")).sum()}
    for prefix, now in (("", pl.col("current")), ("previous_", ~pl.col("current"))):
        flags = {"tasks": now, "high_risk": now & HIGH_RISK} | {
            k: now & m.counts for k, m in MEASURES.items()
        }
        columns |= {prefix + name: flag.sum().cast(pl.Int64) for name, flag in flags.items()}
        known = pl.col("cost").filter(now).drop_nulls()
        columns[f"{prefix}costs"] = known if by else known.implode()
    if not by:
        return tasks.select(**columns)
    return (
        tasks.group_by(by)
        .agg(**columns)
        .sort("tasks", *by, descending=[True] + [False] * len(by), nulls_last=True)
    )


def rates(counted: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """A row for each group and measure, with its interval and its change."""
    rows = [
        (*(group[name] for name in by), *row)
        for group in counted.iter_rows(named=True)
        for row in _rows(group)
    ]
    return pl.DataFrame(rows, {name: counted.schema[name] for name in by} | _SCHEMA, orient="row")


def _rows(group: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, measure in MEASURES.items():
        now, before = (stats.wilson(group[p + name], group[p + measure.among]) for p in ("", "previous_"))
        *row, verdict = _row(name, group[name], now, group[f"previous_{name}"], before, measure.fault)
        if (name, verdict) == ("rejected", "better"):
            # Older tasks have had longer to be rejected, so a fall must also hold at the same age.
            fair = stats.difference(stats.wilson(group["rejected_in_time"], before.n), now)
            verdict = verdict if (fair.high or 0) < 0 else "unclear"
        yield (*row, verdict)
    now, before = (stats.mean_interval(group[f"{p}costs"]) for p in ("", "previous_"))
    yield _row(COST, None, now._replace(low=now.low and max(now.low, 0)), None, before, False)


def _row(
    name: str,
    count: int | None,
    now: stats.Estimate,
    earlier: int | None,
    before: stats.Estimate,
    fault: bool,
) -> tuple[Any, ...]:
    change, verdict = stats.difference(before, now), None
    if change.low is not None and change.high is not None:
        rise, fall = ("worse", "better") if fault else ("up", "down")
        # Equal costs differ in their last digits, and have no spread to hide that.
        verdict = rise if change.low > 1e-12 else fall if change.high < -1e-12 else "unclear"
    return (name, count, now.n, *now[:3], earlier, before.n, before.value, *change[:3], verdict)
