"""The few shapes of figure that reports are drawn with."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from plotly.graph_objects import Figure

from agentlab.analysis.steps import shorten
from agentlab.stats import Bounds

TONES = {"good": "#0f9466", "bad": "#dc3d43", "warn": "#d18a00", "plain": "#64748b"}
PALETTE = ("#2f6fde", "#e07b28", "#8659d6", "#12a5a5", "#d6569b", "#7d8f2a")
BASELINE = "#94a0b2"

_LINE = 25  # pixels for a dot and the text above it
_GRID = "#e6e9ee"
_AXIS = {
    "gridcolor": _GRID,
    "linecolor": _GRID,
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 13}},
}
_TEMPLATE = {
    "layout": {
        "font": {
            "family": "system-ui, -apple-system, 'Segoe UI', sans-serif",
            "size": 13,
            "color": "#3b4454",
        },
        "title": {
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 10, "l": 2},
            "font": {"size": 14, "weight": 600},
        },
        "legend": {
            "orientation": "h",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "margin": {"l": 8, "r": 24, "t": 56, "b": 32},
        "xaxis": _AXIS,
        "yaxis": _AXIS | {"ticklabelstandoff": 8},
        "colorway": PALETTE,
        "plot_bgcolor": "#fff",
    }
}


class Point(NamedTuple):
    """A value at a place, such as a scorer's name or a day, with its interval and the text to show for it."""

    at: Any
    value: float | None
    low: float | None = None
    high: float | None = None
    text: str = ""
    color: str | None = None
    bounds: Bounds | None = (0, 1)


class Series(NamedTuple):
    """Points of one colour."""

    name: str
    points: Sequence[Point]
    color: str | None = None


def intervals(title: str, series: Sequence[Series], *, changes: bool = False) -> Figure:
    """A row for each place, with a dot and its interval for each series. Each scale gets a panel."""
    panels: dict[object, list[Any]] = {}
    for point in (point for one in series for point in one.points if point.value is not None):
        places = panels.setdefault(point.bounds or point.at, [])
        places += [] if point.at in places else [point.at]
    row_height = 14 + _LINE * len(series)
    height = sum(len(places) * row_height + 40 for places in panels.values()) or 40
    data: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"showlegend": len(series) > 1}
    named, top = set[int](), height
    for number, (scale, places) in enumerate(panels.items(), 1):
        axes = {"xaxis": f"x{number}", "yaxis": f"y{number}"}
        for at, one in enumerate(series):
            offset = (at + 0.25 - (len(series) - 1) / 2) * _LINE / row_height
            # A trace for each point, because one trace has one colour of whisker.
            for point in (p for p in one.points if p.value is not None and (p.bounds or p.at) == scale):
                trace = _trace(one, [point], at, across=[places.index(point.at) + offset])
                data.append(trace | axes | {"legendgroup": at, "showlegend": at not in named})
                named.add(at)
        bottom = top - len(places) * row_height
        layout[f"yaxis{number}"] = {
            "domain": [(bottom - 40) / (height - 40), (top - 40) / (height - 40)],
            "showgrid": False,
            "tickvals": list(range(len(places))),
            "ticktext": [_label(place) for place in places],
            "range": [len(places) - 0.5, -0.5],
            "anchor": f"x{number}",
            "minor": {
                "tickvals": [at + 0.5 for at in range(len(places))],
                "showgrid": True,
                "gridcolor": _GRID,
            },
        }
        layout[f"xaxis{number}"] = {"anchor": f"y{number}", **_scale(scale, changes)}
        top = bottom - 40
    return _figure(title, data, height + 48, **layout)


def lines(title: str, series: Sequence[Series], *, unit: str = "", axis: str = "") -> Figure:
    """Values across versions, time or any other order. `unit` is `%`, `$` or a word."""
    data = [_trace(one, one.points, at) for at, one in enumerate(series)]
    return _figure(
        title, data, 300, showlegend=len(series) > 1, xaxis=_places(series, axis), yaxis=_unit(unit)
    )


def columns(title: str, series: Sequence[Series], *, unit: str = "") -> Figure:
    """Upright bars, stacked."""
    data = [_bars(one, at) for at, one in enumerate(series)]
    layout = {"xaxis": _places(series, ""), "yaxis": _unit(unit), "barmode": "stack", "bargap": 0.35}
    return _figure(title, data, 260, showlegend=len(series) > 1, **layout)


def bars(title: str, series: Sequence[Series]) -> Figure:
    """Level bars, stacked, with their counts written on them."""
    data = [_bars(one, at) for at, one in enumerate(series)]
    for bar in data:
        bar |= {"x": bar["y"], "y": bar["x"], "orientation": "h", "texttemplate": "%{x:,}", "textangle": 0}
        bar |= {"textposition": "inside" if len(series) > 1 else "outside", "cliponaxis": False}
        bar |= {"insidetextanchor": "middle"}
    rows = len({point.at for one in series for point in one.points})
    return _figure(
        title,
        data,
        70 + 34 * max(rows, 1),
        showlegend=len(series) > 1,
        barmode="stack",
        bargap=0.3,
        margin={"b": 8},
        xaxis={"visible": False},
        yaxis={"type": "category", "autorange": "reversed", "showgrid": False},
        uniformtext={"minsize": 11, "mode": "hide"},
    )


def spread(
    title: str, percentiles: Mapping[str, Sequence[float]], colors: Sequence[str], unit: str
) -> Figure:
    """A box for each name, from its 5th, 25th, 50th, 75th and 95th percentiles."""
    fields = ("lowerfence", "q1", "median", "q3", "upperfence")
    data = [
        {
            "type": "box",
            "orientation": "h",
            "y": [_label(name)],
            "name": _label(name),
            "marker": {"color": color},
        }
        | {field: [value] for field, value in zip(fields, values, strict=True)}
        for (name, values), color in zip(percentiles.items(), colors, strict=False)
    ]
    layout = {"xaxis": _unit(unit), "yaxis": {"type": "category", "autorange": "reversed", "showgrid": False}}
    return _figure(title, data, 80 + 40 * len(data), showlegend=False, margin={"t": 40}, **layout)


def _figure(title: str, data: Sequence[dict[str, Any]], height: int, **layout: Any) -> Figure:
    # Plotly's own button would upload the figure.
    fixed = {"template": _TEMPLATE, "modebar": {"remove": ["sendChartToCloud"]}}
    return Figure(
        data, {"title": {"text": html.escape(title, quote=False)}, "height": height, **fixed, **layout}
    )


def _label(place: Any) -> Any:
    """Plotly reads tags in text, links among them."""
    if place is None:
        return "(none)"
    return html.escape(shorten(place, 48), quote=False) if isinstance(place, str) else place


def _color(series: Series, at: int) -> str:
    return series.color or PALETTE[at % len(PALETTE)]


def _trace(
    series: Series, points: Sequence[Point], at: int, across: Sequence[float] | None = None
) -> dict[str, Any]:
    color = (points[0].color if points else None) or _color(series, at)
    values = [point.value for point in points]
    whiskers = {
        "array": [None if p.high is None or p.value is None else p.high - p.value for p in points],
        "arrayminus": [None if p.low is None or p.value is None else p.value - p.low for p in points],
        "width": 0,
        "color": color,
        "thickness": 2 if across else 1,
    }
    trace = {
        "type": "scatter",
        "name": _label(series.name),
        "marker": {"color": color, "size": 9 if across else 6},
    }
    trace |= {"text": [point.text for point in points], "cliponaxis": False}
    if across:
        words = {"textposition": "top center", "textfont": {"size": 11}, "hoverinfo": "text+name"}
        return trace | {"x": values, "y": across, "error_x": whiskers, "mode": "markers+text", **words}
    places = [_label(point.at) for point in points]
    return trace | {
        "x": places,
        "y": values,
        "error_y": whiskers,
        "mode": "lines+markers",
        "hoverinfo": "x+text+name",
    }


def _bars(series: Series, at: int) -> dict[str, Any]:
    return {
        "type": "bar",
        "name": _label(series.name),
        "marker": {"color": _color(series, at)},
        "x": [_label(point.at) for point in series.points],
        "y": [point.value for point in series.points],
    }


def _scale(scale: object, changes: bool) -> dict[str, Any]:
    shares = scale == (0, 1)
    if changes:
        zero = {"zeroline": True, "zerolinecolor": "#3b4454", "rangemode": "tozero"}
        return zero | {"tickformat": "~%" if shares else ","}
    return {"range": list(scale) if isinstance(scale, tuple) else None, "tickformat": "~%" if shares else ","}


def _places(series: Sequence[Series], title: str) -> dict[str, Any]:
    timed = any(hasattr(point.at, "year") for one in series for point in one.points)
    return {"type": "date" if timed else "category", "showgrid": False, "title": {"text": title}}


def _unit(unit: str) -> dict[str, Any]:
    formats = {"%": {"tickformat": "~%"}, "$": {"tickprefix": "$", "exponentformat": "none"}}
    return {"rangemode": "tozero", **formats.get(unit, {"ticksuffix": f" {unit}".rstrip()})}
