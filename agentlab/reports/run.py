"""The report on one run, and the parts of it that a comparison shares."""

from collections.abc import Sequence

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab.analysis import measures, numbers
from agentlab.analysis.causes import diagnose_run
from agentlab.analysis.comparison import label
from agentlab.analysis.measures import OVERALL, PASSED, Measure
from agentlab.analysis.pins import pinned
from agentlab.errors import InputError
from agentlab.evaluation.run import Run
from agentlab.reports import cases, failures, wording
from agentlab.reports.blocks import Block, Chart, Items, Section, Table, Text, Tile, Tiles, Verdict
from agentlab.reports.language import Language, figure, said, t, written_in
from agentlab.reports.page import Page
lazy from agentlab.models import Model
lazy from agentlab.reports import figures

USAGE = {
    "latency": ("duration_ms", "Time", numbers.duration, "ms"),
    "tokens": ("tokens", "Tokens", numbers.number, ""),
    "cost": ("cost", "Cost", numbers.dollars, "$"),
}
"""For each figure its column, title, format and unit."""

_TAG_VALUES = 25


def report(run: Run, model: Model | None, language: Language) -> Page:
    with written_in(language):
        return Page(t("Run", "运行"), run.name, _report(run, model), language)


def _report(run: Run, model: Model | None) -> list[Block]:
    name, every = label(run), measures.cases_of(run)
    diagnosis = diagnose_run(run, model=model)
    failed = failures.items(diagnosis, {result.trace_id: result for result in run.records})
    scores: list[Block] = [_scores(run, every), Chart(plot(run))]
    if (taught := every["taught"].sum()) and taught < every.height:
        scores += [
            Text(t("Without the cases that the agent was taught on", "不含智能体学习过的用例"), "heading"),
            _scores(run, every.filter(~pl.col("taught"))),
        ]
    return [
        _verdict(run),
        _tiles(run),
        *(Text(note, "note") for note in _notes(run, int(taught))),
        Section(t("Scores", "评分"), scores),
        Section(t("Speed", "速度"), latency_chart([name], [run])),
        Section(t("Reliability over repeated trials", "多次试验的可靠性"), reliability(_reliability(run))),
        *(
            Section(t(f"By {tag}", f"按 {tag}"), [Chart(plot(run, by=tag))])
            for tag in useful_tags(run)
            if run.outcomes["passed"].count()
        ),
        Section(t("Why it fails", "为何未通过"), failures.explained(diagnosis)),
        Section(t("Failed cases", "未通过的用例"), [Items(failed)] if failed else []),
        pins([name], [run]),
    ]


def plot(run: Run, what: str = "scores", by: str | None = None) -> Figure:
    if by is not None or what == "scores":
        return score_figure([label(run)], [run], [measures.cases_of(run)], _measures(run), by)
    if what == "reliability":
        return reliability_figure(_reliability(run))
    if what in USAGE:
        return usage_figure([label(run)], [run], what)
    raise InputError(f"There is no figure {what!r}; give one of {['scores', 'reliability', *USAGE]}.")


def score_figure(
    labels: Sequence[str],
    runs: Sequence[Run],
    chosen: Sequence[pl.DataFrame],
    shown: Sequence[Measure],
    by: str | None,
) -> Figure:
    """Each run's measures over its chosen cases; with `by`, cases passed for each value of a tag."""
    series = []
    for name, run, own, color in zip(labels, runs, chosen, _colors(runs), strict=True):
        places = [(wording.title(measure), measure, own) for measure in shown]
        if by is not None:
            groups = (
                measures.with_tag(own, by, *runs)
                .sort("tag", nulls_last=True)
                .group_by("tag", maintain_order=True)
            )
            places = [(value or t("(none)", "（无）"), PASSED, group) for (value,), group in groups]
        points = []
        for place, measure, group in places:
            value, low, high, n = measures.estimate(run, measure, group)
            text = wording.formats(measure)[0](value) + (t(f" of {n:,}", f"，共 {n:,} 个") if by else "")
            points.append(figures.Point(place, value, low, high, text, bounds=measure.bounds))
        series.append(figures.Series(name, points, color))
    return figures.intervals(
        t("Cases passed, with intervals", "通过率及区间")
        if by
        else t("Scores, with intervals", "评分及区间"),
        series,
    )


def usage_figure(labels: Sequence[str], runs: Sequence[Run], what: str) -> Figure:
    column, title, _, unit = USAGE[what]
    known = {
        name: values for name, run in zip(labels, runs, strict=True) if (values := _usage(run, column)).len()
    }
    if not known:
        raise InputError(
            f"No trace of {' or '.join(labels)} records its {what}, so there is nothing to draw."
        )
    spread = {
        name: [values.quantile(q, "linear") or 0 for q in (0.05, 0.25, 0.5, 0.75, 0.95)]
        for name, values in known.items()
    }
    colors = [color for name, color in zip(labels, _colors(runs), strict=True) if name in known]
    return figures.spread(
        t(
            f"{title} per answer: median, middle half, and 5th to 95th percentile",
            f"每个回答的{said(title)}：中位数、中间一半、第 5 至第 95 百分位",
        ),
        spread,
        colors,
        unit,
    )


def latency_chart(labels: Sequence[str], runs: Sequence[Run]) -> list[Block]:
    timed = any(_usage(run, "duration_ms").len() for run in runs)
    return [Chart(usage_figure(labels, runs, "latency"))] if timed else []


def reliability(rows: pl.DataFrame) -> list[Block]:
    if not (rows["k"] > 1).any():
        return []
    lines = [
        [
            version,
            str(k),
            numbers.percent(every),
            figure(numbers.span(low, high)),
            numbers.percent(some),
            figure(numbers.span(*rest)),
            f"{n:,}",
        ]
        for version, k, every, low, high, some, *rest, n in rows.iter_rows()
    ]
    columns = [
        "",
        t("Trials (k)", "试验次数 (k)"),
        t("All pass (pass^k)", "全部通过 (pass^k)"),
        t("95% interval", "95% 区间"),
        t("Any passes (pass@k)", "至少一次通过 (pass@k)"),
        t("95% interval", "95% 区间"),
        t("Cases", "用例数"),
    ]
    return [Table(columns, lines, range(1, 7)), Chart(reliability_figure(rows))]


def reliability_figure(rows: pl.DataFrame) -> Figure:
    series = [
        figures.Series(
            version,
            [figures.Point(*row)._replace(text=numbers.percent(row[1])) for row in own[:, 1:5].iter_rows()],
        )
        for (version,), own in rows.group_by("version", maintain_order=True)
    ]
    series[:1] = [first._replace(color=figures.BASELINE if len(series) > 1 else None) for first in series[:1]]
    series[1:] = [
        one._replace(color=color)
        for one, color in zip(series[1:], figures.PALETTE * len(series), strict=False)
    ]
    return figures.lines(
        t("The chance that a case passes every one of k trials", "一个用例 k 次试验全部通过的概率"),
        series,
        unit="%",
        axis="k",
    )


def useful_tags(*runs: Run) -> list[str]:
    """The tags that split the cases into a few groups."""
    every = measures.cases_of(runs[-1])
    sizes = {tag: measures.with_tag(every, tag, *runs)["tag"].n_unique() for tag in measures.tag_names(*runs)}
    return [tag for tag, size in sizes.items() if 1 < size <= _TAG_VALUES]


def pins(labels: Sequence[str], runs: Sequence[Run]) -> Section:
    each = [pinned(run) for run in runs]
    names = dict.fromkeys(name for one in each for name, text in one.items() if text)
    rows = [[said(name), *(one.get(name) or numbers.UNKNOWN for one in each)] for name in names]
    rows[1:] = [[name, *map(said, texts)] for name, *texts in rows[1:]]  # a run's name is the user's
    return Section(t("What was pinned", "固定的配置"), [Table(["", *labels], rows, even=True)])


def _colors(runs: Sequence[Run]) -> list[str]:
    defaults = ([figures.BASELINE] if len(runs) > 1 else []) + list(figures.PALETTE) * len(runs)
    return [color or default for color, default in zip((r.info.color for r in runs), defaults, strict=False)]


def _usage(run: Run, column: str) -> pl.Series:
    return run.outcomes.filter(pl.col("error").is_null())[column].drop_nulls()


def _reliability(run: Run) -> pl.DataFrame:
    return measures.reliability(run, measures.cases_of(run)).select(
        pl.lit(label(run)).alias("version"), pl.all()
    )


def _measures(run: Run) -> list[Measure]:
    outcomes = run.outcomes
    totals = [PASSED] if outcomes["passed"].count() else []
    totals += (
        [OVERALL]
        if outcomes["overall"].count() and outcomes["overall"].mean() != outcomes["passed"].mean()
        else []
    )
    return totals + measures.scorer_measures(run)


def _verdict(run: Run) -> Verdict:
    totals, name = run.totals, label(run)
    rate = measures.estimate(run, PASSED, measures.cases_of(run))
    if rate.value is None:
        return Verdict(
            t(
                f"{name} answered {numbers.count(totals['cases'], 'case')}",
                f"{name} 回答了 {totals['cases']:,} 个用例",
            ),
            t("No scorer passed or failed them.", "没有评分器判定它们是否通过。"),
        )
    span = figure(numbers.span(rate.low, rate.high))
    detail = t(
        f"On cases like these, its true pass rate is likely within {span}.",
        f"在同类用例上，真实通过率的可能范围为 {span}。",
    )
    detail += (
        t(
            f" Each case ran {run.info.trials} times, and its trials are averaged.",
            f"每个用例运行 {run.info.trials} 次并取平均。",
        )
        if run.info.trials > 1
        else ""
    )
    vetoed = run.outcomes.filter(pl.col("vetoed").list.len() > 0)
    if vetoed.height:
        names = ", ".join(vetoed["vetoed"].explode().unique().sort())
        n = vetoed["case_id"].n_unique()
        detail += t(
            f" {numbers.count(n, 'case')} failed a veto ({names}).",
            f"{n:,} 个用例触发了一票否决（{names}）。",
        )
    tone = cases.TONES["worse"] if vetoed.height else cases.TONES["better"] if rate.value == 1 else "plain"
    return Verdict(
        t(
            f"{name} passes {numbers.percent(rate.value)} of {numbers.count(rate.n, 'case')}",
            f"{name} 在 {rate.n:,} 个用例中通过 {numbers.percent(rate.value)}",
        ),
        detail,
        tone,
    )


def _tiles(run: Run) -> Tiles:
    totals, passed = run.totals, run.outcomes["passed"]
    unit = t(f"of {numbers.count(passed.len(), 'answer')}", f"共 {passed.len():,} 个回答")
    tiles = (
        [
            Tile(t("Passed", "通过"), f"{passed.sum():,}", unit),
            Tile(t("Failed", "未通过"), f"{(~passed).sum():,}", unit),
        ]
        if passed.count()
        else []
    )
    tiles.append(
        Tile(
            t("Crashes", "崩溃"),
            f"{totals['crashes']:,}",
            t("count as failed", "计为未通过"),
            "bad" if totals["crashes"] else "plain",
        )
    )
    for column, title, show, _ in USAGE.values():
        if (values := _usage(run, column)).len():
            median, slow = (values.quantile(q, "linear") for q in (0.5, 0.95))
            tiles.append(
                Tile(
                    t(f"{title}, median", f"{said(title)}中位数"),
                    show(median),
                    t(f"95% within {show(slow)}", f"95% 不超过 {show(slow)}"),
                )
            )
    return Tiles(tiles)


def _notes(run: Run, taught: int) -> list[str]:
    notes = wording.scorer_errors(run, label(run))
    if run.state != "finished":
        notes.insert(
            0, said(f"{label(run)} is {run.state}, with {len(run.records):,} of {run.info.total:,} results.")
        )
    return notes + (
        [
            t(
                f"The agent was taught on {taught:,} of these cases, which flatters it.",
                f"智能体学习过其中 {taught:,} 个用例，结果因此偏高。",
            )
        ]
        if taught
        else []
    )


def _scores(run: Run, chosen: pl.DataFrame) -> Table:
    rows = []
    for measure in _measures(run):
        show, (value, low, high, n) = wording.formats(measure)[0], measures.estimate(run, measure, chosen)
        errors = measures.per_case(run, measure).join(chosen, on="case_id")["errors"].sum()
        rows.append(
            [
                wording.title(measure),
                show(value),
                figure(numbers.span(low, high, show)),
                f"{n:,}",
                f"{errors:,}",
            ]
        )
    return Table(
        [
            "",
            t("Mean", "均值"),
            t("95% interval", "95% 区间"),
            t("Cases", "用例数"),
            t("Scorer errors", "评分出错"),
        ],
        rows,
        range(1, 5),
    )
