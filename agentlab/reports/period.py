"""Trends as text, a notebook view, figures and a report."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from agentlab import stats
from agentlab.analysis import numbers
from agentlab.analysis.causes import diagnose_traces, failed_traces
from agentlab.analysis.trends import Plot, Trends
from agentlab.errors import InputError
from agentlab.reports import failures
from agentlab.reports.blocks import Block, Chart, Items, Section, Table, Text, Tile, Tiles, Verdict
from agentlab.reports.page import Page

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from agentlab.models import Model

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


def report(trends: Trends, model: "Model | None") -> Page:
    if trends.traces.is_empty():
        raise InputError("No trace matches, so there is nothing to report; check the period and the filter.")
    failed, total = failed_traces(trends.traces), trends.total.frame.row(0, named=True)
    diagnosis = diagnose_traces(trends.store, failed.head(_DIAGNOSED), model=model)
    counted = f"{numbers.count(failed.height, 'trace')} had an error, a failed score or bad feedback."
    counted += f" The newest {_DIAGNOSED:,} are examined here." if failed.height > _DIAGNOSED else ""
    versions = Trends(trends.store, trends.traces, "version")
    charts = {"latency": total["p50_ms"], "cost": total["cost"]}
    blocks = [
        _verdict(trends),
        _tiles(total),
        *_notes(trends),
        Section("Quality", [_scores(trends), *_score_charts(trends)] if trends.scores.height else []),
        Section(
            "Traffic and errors",
            [Chart(plot(trends, "traffic")), Chart(plot(trends, "errors")), *_table(trends)],
        ),
        Section(
            "Speed and cost",
            [Chart(plot(trends, what)) for what, known in charts.items() if known is not None],
        ),
        Section(
            "By version", _table(versions) if trends.by != "version" and versions.frame.height > 1 else []
        ),
        Section("What went wrong", [Text(counted), *failures.explained(diagnosis)] if diagnosis else []),
        Section("Failed traces", [Items(failures.items(diagnosis, {}))] if diagnosis else []),
        Section(
            "What this covers",
            [Table(["", ""], [["Traces", _dates(trends)], ["Filter", trends.scope or "none"]], even=True)],
        ),
    ]
    return Page("Traffic", _dates(trends), blocks)


def plot(trends: Trends, what: str) -> "Figure":
    from agentlab.reports import figures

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
        return figures.lines("Share of traces that ended in an error", [errors], unit="%")
    if what == "latency":
        names = {50: "median", 95: "95th percentile", 99: "99th percentile"}
        return figures.lines(
            "Time to answer", [series(n, numbers.duration, f"p{p}_ms") for p, n in names.items()], unit="ms"
        )
    if what == "cost":
        return figures.lines("Mean cost of a trace", [series("cost", numbers.dollars, "cost")], unit="$")
    if what == "traffic":
        return figures.columns(f"Traces by {trends.by}", [series("traces", numbers.number, "n")])
    if what in trends.scores["name"]:
        return _score_figure(trends, trends.scores.filter(name=what))
    choices = [*get_args(Plot), *trends.scores["name"].unique().sort()]
    raise InputError(f"There is no figure {what!r}; give one of {choices}.")


def _name(name: str, source: str) -> str:
    return f"{name} (people)" if source == "feedback" else name


def _show(boolean: bool) -> numbers.Format:
    return numbers.percent if boolean else numbers.number


def _score_figure(trends: Trends, scores: pl.DataFrame) -> "Figure":
    from agentlab.reports import figures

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
    title = series[0].name if len(series) == 1 else "Scores"
    return figures.lines(f"{title}, with intervals", series, unit="%" if scores["boolean"].all() else "")


def _score_charts(trends: Trends) -> list[Block]:
    others = trends.scores.filter(~pl.col("boolean")).partition_by("name")
    return [
        Chart(_score_figure(trends, rows))
        for rows in (trends.scores.filter("boolean"), *others)
        if rows.height
    ]


def _dates(trends: Trends) -> str:
    first, last = trends.traces.select(first=pl.min("request_time"), last=pl.max("request_time")).row(0)
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"


def _verdict(trends: Trends) -> Verdict:
    total = trends.total.frame.row(0, named=True)
    rate, interval = (
        numbers.percent(total["error_rate"]),
        numbers.span(total["error_low"], total["error_high"]),
    )
    detail = [f"The underlying rate is likely within {interval}."]
    earlier, later = trends.error_rates_by_half()
    _, least, most, _ = stats.difference(earlier, later)
    rose, fell = (least or 0) > 0, (most or 0) < 0
    if rose or fell:
        detail = [
            f"The rate {'rose' if rose else 'fell'} from {numbers.percent(earlier.value)} in the earlier "
            f"half of the traces to {numbers.percent(later.value)} in the later half, beyond chance."
        ]
    rates = trends.total.scores.filter("boolean").drop_nulls("mean").sort("mean")
    for _, name, source, _, mean, low, high, n, _ in rates.head(1).iter_rows():
        which = f"The lowest score, {_name(name, source)}," if rates.height > 1 else _name(name, source)
        detail.append(f"{which} passes {numbers.percent(mean)} of {n:,} ({numbers.span(low, high)}).")
    headline = f"{rate} of {numbers.count(total['n'], 'trace')} ended in an error"
    return Verdict(headline, " ".join(detail), "warn" if rose else "plain")


def _notes(trends: Trends) -> list[Block]:
    errors = (
        trends.scores.filter(pl.col("errors") > 0).group_by("name", maintain_order=True).agg(pl.sum("errors"))
    )
    notes = [f"{name} failed to score {numbers.count(n, 'trace')}." for name, n in errors.iter_rows()]
    if 0 < (evaluated := trends.traces["run_id"].count()) < trends.traces.height:
        notes.append(
            f'{evaluated:,} of these traces come from evaluations; where="run_id is null" leaves them out.'
        )
    return [Text(note, "note") for note in notes]


def _tiles(total: dict[str, Any]) -> Tiles:
    tiles = [
        Tile("Traces", f"{total['n']:,}"),
        Tile(
            "Errors",
            f"{total['errors']:,}",
            numbers.percent(total["error_rate"]),
            "bad" if total["errors"] else "plain",
        ),
    ]
    if total["p50_ms"] is not None:
        tiles.append(
            Tile(
                "Time, median",
                numbers.duration(total["p50_ms"]),
                f"95% within {numbers.duration(total['p95_ms'])}",
            )
        )
    if total["tokens"] is not None:
        tiles.append(Tile("Tokens per trace", numbers.number(total["tokens"])))
    if total["cost"] is not None:
        whole = (
            "some traces have no price"
            if total["total_cost"] is None
            else f"{numbers.dollars(total['total_cost'])} in all"
        )
        tiles.append(Tile("Cost per trace", numbers.dollars(total["cost"]), whole))
    return Tiles(tiles)


def _scores(trends: Trends) -> Table:
    rows = [
        [_name(name, source), _show(boolean)(mean), numbers.span(low, high, _show(boolean)), f"{n:,}"]
        for _, name, source, boolean, mean, low, high, n, _ in trends.total.scores.iter_rows()
    ]
    return Table(["", "Mean", "95% interval", "Traces scored"], rows, range(1, 4))


def _table(trends: Trends) -> list[Block]:
    frame = trends.frame.tail(_ROWS)
    formats = {
        "n": ("Traces", numbers.number),
        "error_rate": ("Errors", numbers.percent),
        "p50_ms": ("Median", numbers.duration),
        "p95_ms": ("95th", numbers.duration),
        "tokens": ("Tokens", numbers.number),
        "cost": ("Cost", numbers.dollars),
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
        key.strftime(_TIMES.get(trends.by, "%Y-%m-%d")) if isinstance(key, datetime) else key or "(none)"
        for key in frame[trends.column]
    ]
    table = Table(
        [trends.by.capitalize(), *columns],
        list(zip(keys, *columns.values(), strict=True)),
        range(1, len(columns) + 1),
    )
    return (
        [table, Text(f"The last {_ROWS} of {trends.frame.height:,} rows.", "aside")]
        if trends.frame.height > _ROWS
        else [table]
    )
