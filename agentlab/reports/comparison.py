"""A comparison as text, a notebook view, figures and a report."""

from collections.abc import Sequence
from typing import get_args

import polars as pl
lazy from plotly.graph_objects import Figure

from agentlab.analysis import numbers
from agentlab.analysis.causes import Diagnosis
from agentlab.analysis.comparison import Comparison, Plot
from agentlab.analysis.contrast import CHANGES, Contrast, Row
from agentlab.analysis.measures import OVERALL
from agentlab.analysis.steps import shorten
from agentlab.analysis.tracediff import TraceDiff
from agentlab.errors import InputError
from agentlab.reports import cases, failures, run, wording
from agentlab.reports.blocks import Badge, Block, Chart, Item, Items, Section, Table, Text, Tile, Tiles
from agentlab.reports.language import Language, figure, said, t, written_in
from agentlab.reports.page import Page
lazy from agentlab.models import Model
lazy from agentlab.reports import figures

_SHADES = {"still passing": "#b9dfd0", "still failing": "#f0c4c6", "same": "#cfd5de", "undecided": "#94a0b2"}


def overview(diff: Comparison) -> list[Block]:
    blocks: list[Block] = []
    for pair in diff.contrasts:
        blocks += [wording.verdict(diff, pair), _scores(pair, _shown(diff.rows, pair))]
        blocks += _taught(diff, pair)
        blocks.append(_usage(diff, pair))
    runs = diff.runs.select("version", "run_id", "name").rows()
    return [
        *blocks,
        *(Text(note, "note") for note in wording.crashes(diff) + wording.notes(diff)),
        *(Text(f"{label} is the run {name!r}, id {run_id}.", "aside") for label, run_id, name in runs),
    ]


def report(diff: Comparison, model: Model | None, language: Language) -> Page:
    with written_in(language):
        before, after = diff.labels[0], ", ".join(diff.labels[1:])
        title = t(f"{after} against {before}", f"{after} 对比 {before}")
        return Page(t("Comparison", "版本对比"), title, _report(diff, model), language)


def _report(diff: Comparison, model: Model | None) -> list[Block]:
    blocks: list[Block] = []
    for pair in diff.contrasts:
        blocks += [wording.verdict(diff, pair), _tiles(diff, pair)]
    blocks += [Text(note, "note") for note in wording.notes(diff)]
    scores: list[Block] = []
    for pair in diff.contrasts:
        scores += [_scores(pair, _shown(diff.rows, pair)), *_taught(diff, pair)]
    how = t(
        "The interval holds the true change 95 times in 100. A verdict of better or worse needs an interval "
        "clear of zero, and p below 0.05 after allowing for the number of scores tested.",
        "真实变化有 95% 的把握落在区间内。"
        "只有区间不含零，且按所检验的评分数校正后 p 小于 0.05，才判为更好或更差。",
    )
    scores += [
        Text(how, "aside"),
        *(Chart(plot(diff, what)) for what in ("scores", "changes") if diff.verdict or what == "scores"),
    ]
    runs = [diff.baseline, *diff.candidates]
    usage: list[Block] = [table for pair in diff.contrasts if (table := _usage(diff, pair)).rows]
    blocks += [
        Section(t("Scores", "评分"), scores),
        Section(t("Speed and cost", "速度与费用"), usage + run.latency_chart(diff.labels, runs)),
        Section(t("Reliability over repeated trials", "多次试验的可靠性"), run.reliability(diff.reliability)),
        *(
            Section(t(f"Cases passed, by {tag}", f"通过率，按 {tag}"), _breakdown(diff, tag))
            for tag in run.useful_tags(*runs)
        ),
    ]
    for pair in diff.contrasts:
        before, after = pair.labels
        diagnosis, config = diff.causes(model=model, version=after), diff.config_diff(version=after)
        blocks += [
            Section(t(f"Why {after} fails", f"{after} 为何未通过"), failures.explained(diagnosis)),
            Section(
                t(f"Cases, from {before} to {after}", f"用例：从 {before} 到 {after}"),
                _cases(pair, diagnosis),
            ),
            Section(
                t(f"Prompt and tools, from {before} to {after}", f"提示词与工具：从 {before} 到 {after}"),
                cases.configuration(config) if config.known else [],
            ),
        ]
    blocks.append(run.pins(diff.labels, runs))
    return blocks


def plot(diff: Comparison, what: str, by: str | None = None) -> Figure:
    runs = [diff.baseline, *diff.candidates]
    if by is not None or what == "scores":
        shown = list(dict.fromkeys(row.measure for pair in diff.contrasts for row in _drawn(diff, pair)))
        return run.score_figure(
            diff.labels, runs, [pair.held_out for pair in (diff.contrasts[0], *diff.contrasts)], shown, by
        )
    if what == "changes":
        return _changes(diff)
    if what == "cases":
        return _outcomes(diff.contrasts)
    if what == "reliability":
        return run.reliability_figure(diff.reliability)
    if what in run.USAGE:
        return run.usage_figure(diff.labels, runs, what)
    raise InputError(f"There is no figure {what!r}; give one of {get_args(Plot)}.")


def _shown(rows: Sequence[Row], pair: Contrast) -> list[Row]:
    """A candidate's rows, without totals that are unknown or that only repeat cases passed."""
    own = [row for row in rows if row.version == pair.labels[1]]
    known = [
        row for row in own if row.measure.scorer or row.baseline is not None or row.candidate is not None
    ]
    return [row for row in known if row.measure != OVERALL or row[2:4] != own[0][2:4]]


def _drawn(diff: Comparison, pair: Contrast) -> list[Row]:
    """A lone scorer decides which cases pass, so drawing both would draw it twice."""
    rows = _shown(diff.rows, pair)
    return rows[1:] if len(rows) == 2 and rows[0][2:4] == rows[1][2:4] else rows


def _scores(pair: Contrast, rows: Sequence[Row], names: Sequence[str] | None = None) -> Table:
    lines = []
    for at, row in enumerate(rows):
        value, change = wording.formats(row.measure)
        delta, low, high, p, _, n = row.change
        lines.append(
            [
                *(
                    names[at] if names else wording.title(row.measure),
                    value(row.baseline),
                    value(row.candidate),
                ),
                *(
                    figure(numbers.signed(delta, change)),
                    figure(numbers.change_span(low, high, change).removesuffix(" points")),
                ),
                *(numbers.p_value(p), numbers.number(row.fixed), numbers.number(row.broken), f"{n:,}"),
                Badge(said(row.verdict), cases.TONES.get(row.verdict, "plain"))
                if row.verdict
                else numbers.UNKNOWN,
            ]
        )
    return Table(
        [
            "",
            *pair.labels,
            t("Change", "变化"),
            t("95% interval", "95% 区间"),
            "p",
            t("Fixed", "修复"),
            t("Broken", "变差"),
            t("Cases", "用例数"),
            t("Verdict", "结论"),
        ],
        lines,
        range(1, 9),
    )


def _taught(diff: Comparison, pair: Contrast) -> list[Block]:
    rows = _shown(diff.taught_rows, pair)
    return (
        [
            Text(t("On the cases that the agent was taught on", "智能体学习过的用例"), "heading"),
            _scores(pair, rows),
        ]
        if rows
        else []
    )


def _breakdown(diff: Comparison, tag: str) -> list[Block]:
    values, rows = diff.breakdown(tag)
    tables: list[Block] = []
    for pair in diff.contrasts:
        own = {
            value or t("(none)", "（无）"): row
            for value, row in zip(values, rows, strict=True)
            if row.version == pair.labels[1]
        }
        tables.append(_scores(pair, list(own.values()), list(own)))
    return tables if any(row.verdict for row in rows) else []


def _usage(diff: Comparison, pair: Contrast) -> Table:
    rows = []
    for name, before, after, delta, low, high, n, _ in diff.usage.filter(version=pair.labels[1]).iter_rows():
        title, show = next((title, show) for column, title, show, _ in run.USAGE.values() if column == name)
        if before is not None or after is not None:
            change = numbers.signed(delta, show), figure(numbers.change_span(low, high, show))
            rows.append(
                [
                    t(f"{title} per case", f"每个用例的{said(title)}"),
                    show(before),
                    show(after),
                    *change,
                    f"{n:,}",
                ]
            )
    return Table(
        ["", *pair.labels, t("Change", "变化"), t("95% interval", "95% 区间"), t("Cases", "用例数")],
        rows,
        range(1, 6),
    )


def _tiles(diff: Comparison, pair: Contrast) -> Tiles:
    tiles = []
    for row in _shown(diff.rows, pair)[:1]:
        value = wording.formats(row.measure)[0]
        tiles.append(
            Tile(
                wording.title(row.measure),
                value(row.candidate),
                t(f"from {value(row.baseline)}", f"原为 {value(row.baseline)}"),
            )
        )
        counts = {
            "fixed": (row.fixed, t("now pass", "现已通过")),
            "broken": (row.broken, t("now fail", "现未通过")),
        }
        counts["flaky"] = row.flaky or None, t("vary by trial", "各次试验不一")
        tiles += [
            Tile(said(change).capitalize(), f"{count:,}", note, cases.TONES[change] if count else "plain")
            for change, (count, note) in counts.items()
            if count is not None
        ]
    before, after = (side.totals["crashes"] for side in (pair.baseline, pair.candidate))
    if before or after:
        tiles.append(
            Tile(
                t("Crashes, as failures", "崩溃（计为未通过）"),
                f"{after:,}",
                t(f"from {before:,}", f"原为 {before:,}"),
                "bad" if after > before else "plain",
            )
        )
    # Cost says more than tokens, so it takes their place where it is known.
    usage = [row for row in _usage(diff, pair).rows if row[3] != numbers.UNKNOWN]
    for title, old, new, *_ in usage[::2] if len(usage) == 3 else usage:
        tiles.append(Tile(str(title), str(new), t(f"from {old}", f"原为 {old}")))
    return Tiles(tiles)


def _changes(diff: Comparison) -> Figure:
    def point(row: Row) -> figures.Point:
        delta, low, high = row.change[:3]
        found = said(row.verdict) if row.verdict else t("no verdict", "无结论")
        text = figure(numbers.signed(delta, wording.formats(row.measure)[1])) + t(", ", "，") + found
        color = figures.TONES[cases.TONES.get(row.verdict, "plain")] if len(diff.contrasts) == 1 else None
        return figures.Point(wording.title(row.measure), delta, low, high, text, color, row.measure.bounds)

    series = [figures.Series(p.labels[1], list(map(point, _drawn(diff, p)))) for p in diff.contrasts]
    return figures.intervals(
        t(f"Change from {diff.labels[0]}", f"相对 {diff.labels[0]} 的变化"), series, changes=True
    )


def _outcomes(contrasts: Sequence[Contrast]) -> Figure:
    series = []
    for change in CHANGES:
        points = [
            figures.Point(pair.labels[1], pair.cases.filter(change=change).height) for pair in contrasts
        ]
        if any(point.value for point in points):
            series.append(
                figures.Series(
                    said(change), points, _SHADES.get(change) or figures.TONES[cases.TONES[change]]
                )
            )
    return figures.bars(t("What became of each case", "各用例的变化"), series)


def _cases(pair: Contrast, diagnosis: Diagnosis) -> list[Block]:
    listed = pair.cases.filter(~pl.col("change").is_in(["still passing", "same"]))
    # Each kind of change gets its share of the traces.
    traced = listed.sort(pl.int_range(pl.len()).over("change"), maintain_order=True).head(cases.TRACED)
    sides = {"baseline_trace_id": pair.baseline, "candidate_trace_id": pair.candidate}
    traces = zip(
        traced["case_id"], *(side.store.get_traces(traced[ids]) for ids, side in sides.items()), strict=True
    )
    diffs = {case_id: TraceDiff(before, after, pair.labels) for case_id, before, after in traces}
    results = {ids: {result.trace_id: result for result in side.records} for ids, side in sides.items()}
    groups = dict(diagnosis.cases.drop_nulls("basis").select("trace_id", "group").iter_rows())
    items = []
    for row in listed.iter_rows(named=True):
        steps, both = diffs.get(row["case_id"]), [results[ids][row[ids]] for ids in sides]
        blocks = cases.trial_note(row, pair.labels) + cases.answers(pair.labels, both, 2000 if steps else 300)
        question = row["question"] or t("(no question was recorded)", "（未记录问题）")
        blocks = [Text(cases.clip(question, 2000)), *blocks] if steps and len(question) > 200 else blocks
        aside = [
            t("Taught to the agent", "智能体已学习") if row["taught"] else None,
            said(groups.get(row["candidate_trace_id"], "")),
        ]
        badge = Badge(said(row["change"]), cases.TONES.get(row["change"], "plain"))
        blocks += cases.trace_diff(steps) if steps else []
        items.append(
            Item(badge, row["case_id"], shorten(question, 200), " · ".join(filter(None, aside)), blocks)
        )
    limit = (
        t(
            f" The first of each kind, {cases.TRACED} in all, come with their steps.",
            f"每类靠前的用例附有步骤，共 {cases.TRACED} 个。",
        )
        if len(items) > len(diffs)
        else ""
    )
    guide = Text(
        t(
            f"Open a case to see both answers and where the two traces part.{limit}",
            f"展开用例可查看两个回答，以及两条追踪从何处开始不同。{limit}",
        ),
        "aside",
    )
    chart = Chart(_outcomes([pair]))
    return [chart, guide, Items(items)] if items else [chart]
