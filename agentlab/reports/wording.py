"""A comparison's findings in words."""

import polars as pl

from agentlab.analysis import numbers
from agentlab.analysis.comparison import Comparison
from agentlab.analysis.contrast import Contrast, Row
from agentlab.analysis.measures import ANSWERED, OVERALL, PASSED, Measure
from agentlab.analysis.steps import shorten
from agentlab.evaluation.run import Run
from agentlab.reports.blocks import Verdict
from agentlab.reports.cases import TONES
from agentlab.reports.language import count, figure, said, t


def title(measure: Measure) -> str:
    return {
        PASSED: t("Cases passed", "通过率"),
        OVERALL: t("Overall score", "总分"),
        ANSWERED: t("Answers without a crash", "未崩溃的回答"),
    }.get(measure, measure.name)


def formats(measure: Measure) -> tuple[numbers.Format, numbers.Format]:
    """How to show a measure's values, and its changes."""
    share = not measure.graded or measure == OVERALL
    return (numbers.percent, numbers.points) if share else (numbers.number, numbers.number)


def verdict(diff: Comparison, pair: Contrast) -> Verdict:
    before, after = pair.labels
    rows = [row for row in diff.rows if row.version == after and row.verdict]
    decided = diff.verdicts[after]
    if decided is None:
        if pair.held_out.is_empty():
            why = t(
                "Every shared case is one that the agent was taught on. Add cases that it has not seen.",
                "所有共有用例智能体都已学习过。请添加它没见过的用例。",
            )
        elif pair.match.passing and pair.match.environment:
            why = t("No case has a score in both runs.", "没有在两次运行中都有评分的用例。")
        else:
            why = t(
                "The runs were not measured in the same way, as the notes below explain.",
                "两次运行的衡量方式不同，详见下方说明。",
            )
        return Verdict(
            t(f"No verdict on {after} against {before}", f"无法对 {after} 与 {before} 下结论"), why, "warn"
        )
    moved = {word: [row for row in rows if row.verdict == word] for word in ("worse", "better")}
    lead = rows[0]
    sentences = [_movement(lead)]
    others = {
        word: [_named(r.measure) for r in found if r.test != lead.test] for word, found in moved.items()
    }
    sentences += [
        t(
            f"It is {'also ' if lead.verdict == word else ''}{word} on {', '.join(found)}.",
            f"在 {'、'.join(found)} 上{'也' if lead.verdict == word else ''}{said(word)}。",
        )
        for word, found in others.items()
        if found
    ]
    if decided != "unclear":
        return Verdict(
            t(f"{after} is {decided} than {before}", f"{after} 比 {before} {said(decided)}"),
            t(" ", "").join(sentences),
            TONES[decided],
        )
    if moved["better"]:
        return Verdict(
            t(
                f"{after} is better than {before} in some ways, and worse in others",
                f"{after} 有些方面比 {before} 更好，有些方面更差",
            ),
            t(" ", "").join(sentences),
            "warn",
        )
    return Verdict(
        t(
            f"It is unclear whether {after} is better or worse than {before}",
            f"无法确定 {after} 比 {before} 更好还是更差",
        ),
        t(" ", "").join([*sentences, reach(lead)]),
    )


def reach(row: Row) -> str:
    """What size of change the cases could have shown."""
    size, bounds, cases = row.change.detectable, row.measure.bounds, count(row.change.n, "case", "个用例")
    if size is None:
        return ""
    if bounds and size > bounds[1] - bounds[0]:
        return t(
            f"With {cases}, even a large change could go undetected.",
            f"只有 {cases}，即使变化很大也可能测不出来。",
        )
    least = figure(formats(row.measure)[1](size))
    return t(
        f"With {cases}, a change of about {least} or more could be detected.",
        f"{cases}可测出约 {least}或更大的变化。",
    )


def crashes(diff: Comparison) -> list[str]:
    runs = zip(diff.labels, (diff.baseline, *diff.candidates), strict=True)
    return [
        t(
            f"{label} crashed on {crashed:,} of {run.outcomes.height:,} answers, which count as failed.",
            f"{label} 的 {run.outcomes.height:,} 个回答中有 {crashed:,} 个崩溃，计为未通过。",
        )
        for label, run in runs
        if (crashed := run.totals["crashes"])
    ]


def notes(diff: Comparison) -> list[str]:
    """What could mislead a reader who saw only the figures."""
    found = list(map(said, diff.differences))
    for label, run in zip(diff.labels, (diff.baseline, *diff.candidates), strict=True):
        found += scorer_errors(run, label)
    for pair in diff.contrasts:
        if taught := pair.shared.height - pair.held_out.height:
            found.append(
                t(
                    f"Reported apart: {numbers.count(taught, 'case')} that the agent was taught on.",
                    f"智能体学习过的 {taught:,} 个用例单独列出。",
                )
            )
    return list(dict.fromkeys(found))


def scorer_errors(run: Run, label: str) -> list[str]:
    errors = (
        run.scores.drop_nulls("error")
        .group_by("scorer", maintain_order=True)
        .agg(pl.len(), pl.first("error"))
    )
    return [
        t(
            f"{name} failed to score {numbers.count(n, 'answer')} of {label}, left out of its figures: ",
            f"{name} 未能为 {label} 的 {n:,} 个回答评分，这些回答不计入其数字：",
        )
        + shorten(error, 120)
        for name, n, error in errors.iter_rows()
    ]


def _named(measure: Measure) -> str:
    return measure.name if measure.scorer else title(measure).lower()


def _movement(row: Row) -> str:
    value, change = formats(row.measure)
    delta, low, high = row.change[:3]
    before, after = value(row.baseline), value(row.candidate)
    went = t(f"went from {before} to {after}", f"从 {before} 变为 {after}")
    went = went if delta else t(f"stayed at {before}", f"保持在 {before}")
    counts = ""
    if row.fixed is not None:
        counts = t(
            f": {row.fixed:,} fixed, {row.broken:,} broken",
            f"：修复 {row.fixed:,} 个，变差 {row.broken:,} 个",
        )
    counts += t(f", {row.flaky:,} flaky", f"，不稳定 {row.flaky:,} 个") if row.flaky else ""
    span = figure(numbers.change_span(low, high, change))
    likely = (
        ""
        if low is None
        else t(f" The true change is likely within {span}.", f"真实变化的可能范围为 {span}。")
    )
    name, cases = title(row.measure), count(row.change.n, "case", "个用例")
    return t(f"{name} {went} on {cases}{counts}.", f"在 {cases}上，{name}{went}{counts}。") + likely
