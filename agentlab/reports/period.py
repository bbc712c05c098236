"""Trends as text, a notebook view, figures and a report."""

from datetime import datetime
from typing import Any, get_args

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab import stats
from agentlab.analysis import numbers
from agentlab.analysis.causes import diagnose_traces, failed_traces
from agentlab.analysis.trends import Plot, Trends
from agentlab.errors import InputError
from agentlab.reports import failures
from agentlab.reports.blocks import Block, Chart, Items, Section, Table, Text, Tile, Tiles, Verdict
from agentlab.reports.language import Language, figure, said, t, written_in
from agentlab.reports.page import Page
lazy from agentlab.models import Model
lazy from agentlab.reports import figures

_ROWS = 31
_DIAGNOSED = 2000
_TIMES = {"minute": "%Y-%m-%d %H:%M", "hour": "%Y-%m-%d %H:%M", "month": "%Y-%m"}


def overview(trends: Trends) -> list[Block]:
    if trends.traces.is_empty():
        return [Verdict("No traces match")]
    return [
        Verdict(f"{numbers.count(trends.traces.height, 'trace')}, by {trends.by}"),
        *_table(trends),
        *_notes(trends),
    ]


def report(trends: Trends, model: Model | None, language: Language) -> Page:
    if trends.traces.is_empty():
        raise InputError("No trace matches, so there is nothing to report; check the period and the filter.")
    with written_in(language):
        return Page(t("Traffic", "流量"), _dates(trends), _report(trends, model), language)


def _report(trends: Trends, model: Model | None) -> list[Block]:
    failed, total = failed_traces(trends.traces), trends.total.frame.row(0, named=True)
    diagnosis = diagnose_traces(trends.store, failed.head(_DIAGNOSED), model=model)
    counted = t(
        f"{numbers.count(failed.height, 'trace')} had an error, a failed score or bad feedback.",
        f"{failed.height:,} 条追踪出错、评分未通过或收到差评。",
    )
    counted += (
        t(f" The newest {_DIAGNOSED:,} are examined here.", f"此处分析最新的 {_DIAGNOSED:,} 条。")
        if failed.height > _DIAGNOSED
        else ""
    )
    versions = Trends(trends.store, trends.traces, "version")
    charts = {"latency": total["p50_ms"], "cost": total["cost"]}
    return [
        _verdict(trends),
        _tiles(total),
        *_notes(trends),
        Section(
            t("Quality", "质量"), [_scores(trends), *_score_charts(trends)] if trends.scores.height else []
        ),
        Section(
            t("Traffic and errors", "流量与错误"),
            [Chart(plot(trends, "traffic")), Chart(plot(trends, "errors")), *_table(trends)],
        ),
        Section(
            t("Speed and cost", "速度与费用"),
            [Chart(plot(trends, what)) for what, known in charts.items() if known is not None],
        ),
        Section(
            t("By version", "按版本"),
            _table(versions) if trends.by != "version" and versions.frame.height > 1 else [],
        ),
        Section(
            t("What went wrong", "问题所在"),
            [Text(counted), *failures.explained(diagnosis)] if diagnosis else [],
        ),
        Section(
            t("Failed traces", "失败的追踪"), [Items(failures.items(diagnosis, {}))] if diagnosis else []
        ),
        Section(
            t("What this covers", "报告范围"),
            [
                Table(
                    ["", ""],
                    [
                        [t("Traces", "追踪数"), _dates(trends)],
                        [t("Filter", "筛选条件"), trends.scope or t("none", "无")],
                    ],
                    even=True,
                )
            ],
        ),
    ]


def plot(trends: Trends, what: str) -> Figure:
    def series(name: str, show: numbers.Format, *columns: str, color: str | None = None) -> figures.Series:
        rows = trends.frame.select(trends.column, *columns).iter_rows()
        return figures.Series(name, [figures.Point(*row)._replace(text=show(row[1])) for row in rows], color)

    if what == "scores":
        # Rates share an axis; any other number has a scale of its own, and is asked for by its name.
        rates = trends.scores.filter("boolean")
        return _score_figure(trends, rates if rates.height else trends.scores)
    if what == "errors":
        errors = series(
            "errors", numbers.percent, "error_rate", "error_low", "error_high", color=figures.TONES["bad"]
        )
        return figures.lines(
            t("Share of traces that ended in an error", "以错误结束的追踪占比"), [errors], unit="%"
        )
    if what == "latency":
        names = {
            50: t("median", "中位数"),
            95: t("95th percentile", "第 95 百分位"),
            99: t("99th percentile", "第 99 百分位"),
        }
        return figures.lines(
            t("Time to answer", "回答耗时"),
            [series(n, numbers.duration, f"p{p}_ms") for p, n in names.items()],
            unit="ms",
        )
    if what == "cost":
        return figures.lines(
            t("Mean cost of a trace", "每条追踪的平均费用"),
            [series("cost", numbers.dollars, "cost")],
            unit="$",
        )
    if what == "traffic":
        return figures.columns(
            t(f"Traces by {trends.by}", f"追踪数，按{said(trends.by)}"),
            [series("traces", numbers.number, "n")],
        )
    if what in trends.scores["name"]:
        return _score_figure(trends, trends.scores.filter(name=what))
    choices = [*get_args(Plot), *trends.scores["name"].unique().sort()]
    raise InputError(f"There is no figure {what!r}; give one of {choices}.")


def _name(name: str, source: str) -> str:
    return t(f"{name} (people)", f"{name}（人工）") if source == "feedback" else name


def _show(boolean: bool) -> numbers.Format:
    return numbers.percent if boolean else numbers.number


def _score_figure(trends: Trends, scores: pl.DataFrame) -> Figure:
    series = [
        figures.Series(
            _name(name, source),
            [
                figures.Point(key, mean, low, high, f"{_show(boolean)(mean)} (n={n:,})")
                for key, *_, boolean, mean, low, high, n, _ in rows.iter_rows()
            ],
        )
        for (name, source), rows in scores.group_by("name", "source", maintain_order=True)
    ]
    title = series[0].name if len(series) == 1 else t("Scores", "评分")
    return figures.lines(
        t(f"{title}, with intervals", f"{title}及区间"), series, unit="%" if scores["boolean"].all() else ""
    )


def _score_charts(trends: Trends) -> list[Block]:
    others = trends.scores.filter(~pl.col("boolean")).partition_by("name")
    return [
        Chart(_score_figure(trends, rows))
        for rows in (trends.scores.filter("boolean"), *others)
        if rows.height
    ]


def _dates(trends: Trends) -> str:
    first, last = trends.traces.select(first=pl.min("request_time"), last=pl.max("request_time")).row(0)
    return figure(f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC")


def _verdict(trends: Trends) -> Verdict:
    total = trends.total.frame.row(0, named=True)
    rate, interval = (
        numbers.percent(total["error_rate"]),
        numbers.span(total["error_low"], total["error_high"]),
    )
    detail = [
        t(f"The underlying rate is likely within {interval}.", f"真实比率的可能范围为 {figure(interval)}。")
    ]
    earlier, later = trends.error_rates_by_half()
    _, least, most, _ = stats.difference(earlier, later)
    rose, fell = (least or 0) > 0, (most or 0) < 0
    if rose or fell:
        first, second = numbers.percent(earlier.value), numbers.percent(later.value)
        detail = [
            t(
                f"The rate {'rose' if rose else 'fell'} from {first} in the earlier half of the traces to "
                f"{second} in the later half, beyond chance.",
                f"该比率从前一半追踪的 {first} {'升至' if rose else '降至'}后一半的 {second}，并非偶然。",
            )
        ]
    rates = trends.total.scores.filter("boolean").drop_nulls("mean").sort("mean")
    for _, name, source, _, mean, low, high, n, _ in rates.head(1).iter_rows():
        which, share, span = _name(name, source), numbers.percent(mean), figure(numbers.span(low, high))
        which = t(f"The lowest score, {which},", f"最低的评分 {which}") if rates.height > 1 else which
        detail.append(
            t(f"{which} passes {share} of {n:,} ({span}).", f"{which} 在 {n:,} 条中通过 {share}（{span}）。")
        )
    headline = t(
        f"{rate} of {numbers.count(total['n'], 'trace')} ended in an error",
        f"{total['n']:,} 条追踪中有 {rate} 以错误结束",
    )
    return Verdict(headline, t(" ", "").join(detail), "warn" if rose else "plain")


def _notes(trends: Trends) -> list[Block]:
    errors = (
        trends.scores.filter(pl.col("errors") > 0).group_by("name", maintain_order=True).agg(pl.sum("errors"))
    )
    notes = [
        t(f"{name} failed to score {numbers.count(n, 'trace')}.", f"{name} 未能为 {n:,} 条追踪评分。")
        for name, n in errors.iter_rows()
    ]
    if 0 < (evaluated := trends.traces["run_id"].count()) < trends.traces.height:
        notes.append(
            f'{evaluated:,} of these traces come from evaluations; where="run_id is null" leaves them out.'
        )
    return [Text(note, "note") for note in notes]


def _tiles(total: dict[str, Any]) -> Tiles:
    tiles = [
        Tile(t("Traces", "追踪数"), f"{total['n']:,}"),
        Tile(
            t("Errors", "错误"),
            f"{total['errors']:,}",
            numbers.percent(total["error_rate"]),
            "bad" if total["errors"] else "plain",
        ),
    ]
    if total["p50_ms"] is not None:
        tiles.append(
            Tile(
                t("Time, median", "耗时中位数"),
                numbers.duration(total["p50_ms"]),
                t(
                    f"95% within {numbers.duration(total['p95_ms'])}",
                    f"95% 不超过 {numbers.duration(total['p95_ms'])}",
                ),
            )
        )
    if total["tokens"] is not None:
        tiles.append(Tile(t("Tokens per trace", "每条追踪的 Token 数"), numbers.number(total["tokens"])))
    if total["cost"] is not None:
        whole = (
            t("some traces have no price", "部分追踪没有价格")
            if total["total_cost"] is None
            else t(
                f"{numbers.dollars(total['total_cost'])} in all", f"共 {numbers.dollars(total['total_cost'])}"
            )
        )
        tiles.append(Tile(t("Cost per trace", "每条追踪的费用"), numbers.dollars(total["cost"]), whole))
    return Tiles(tiles)


def _scores(trends: Trends) -> Table:
    rows = [
        [_name(name, source), _show(boolean)(mean), figure(numbers.span(low, high, _show(boolean))), f"{n:,}"]
        for _, name, source, boolean, mean, low, high, n, _ in trends.total.scores.iter_rows()
    ]
    return Table(
        ["", t("Mean", "均值"), t("95% interval", "95% 区间"), t("Traces scored", "已评分的追踪")],
        rows,
        range(1, 4),
    )


def _table(trends: Trends) -> list[Block]:
    frame = trends.frame.tail(_ROWS)
    formats = {
        "n": (t("Traces", "追踪数"), numbers.number),
        "error_rate": (t("Errors", "错误"), numbers.percent),
        "p50_ms": (t("Median", "中位数"), numbers.duration),
        "p95_ms": (t("95th", "P95"), numbers.duration),
        "tokens": (t("Tokens", "Token 数"), numbers.number),
        "cost": (t("Cost", "费用"), numbers.dollars),
    }
    columns = {
        title: list(map(show, frame[name])) for name, (title, show) in formats.items() if frame[name].count()
    }
    for (name, source), rows in trends.scores.group_by("name", "source", maintain_order=True):
        means = {
            key: f"{_show(boolean)(mean)} (n={n:,})"
            for key, *_, boolean, mean, _, _, n, _ in rows.iter_rows()
        }
        columns[f" {_name(name, source)}"] = [means.get(key, numbers.UNKNOWN) for key in frame[trends.column]]
    keys = [
        key.strftime(_TIMES.get(trends.by, "%Y-%m-%d"))
        if isinstance(key, datetime)
        else key or t("(none)", "（无）")
        for key in frame[trends.column]
    ]
    table = Table(
        [said(trends.by).capitalize(), *columns],
        list(zip(keys, *columns.values(), strict=True)),
        range(1, len(columns) + 1),
    )
    return (
        [
            table,
            Text(
                t(
                    f"The last {_ROWS} of {trends.frame.height:,} rows.",
                    f"共 {trends.frame.height:,} 行，显示最后 {_ROWS} 行。",
                ),
                "aside",
            ),
        ]
        if trends.frame.height > _ROWS
        else [table]
    )
