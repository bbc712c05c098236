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


def title(measure: Measure) -> str:
    return {PASSED: "Cases passed", OVERALL: "Overall score", ANSWERED: "Answers without a crash"}.get(
        measure, measure.name
    )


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
            why = "Every shared case is one that the agent was taught on. Add cases that it has not seen."
        elif pair.match.passing and pair.match.environment:
            why = "No case has a score in both runs."
        else:
            why = "The runs were not measured in the same way, as the notes below explain."
        return Verdict(f"No verdict on {after} against {before}", why, "warn")
    moved = {word: [row for row in rows if row.verdict == word] for word in ("worse", "better")}
    lead = rows[0]
    sentences = [_movement(lead)]
    others = {
        word: [_named(r.measure) for r in found if r.test != lead.test] for word, found in moved.items()
    }
    sentences += [
        f"It is {'also ' if lead.verdict == word else ''}{word} on {', '.join(found)}."
        for word, found in others.items()
        if found
    ]
    if decided != "unclear":
        return Verdict(f"{after} is {decided} than {before}", " ".join(sentences), TONES[decided])
    if moved["better"]:
        return Verdict(
            f"{after} is better than {before} in some ways, and worse in others", " ".join(sentences), "warn"
        )
    return Verdict(
        f"It is unclear whether {after} is better or worse than {before}", " ".join([*sentences, reach(lead)])
    )


def reach(row: Row) -> str:
    """What size of change the cases could have shown."""
    size, bounds, cases = row.change.detectable, row.measure.bounds, numbers.count(row.change.n, "case")
    if size is None:
        return ""
    if bounds and size > bounds[1] - bounds[0]:
        return f"With {cases}, even a large change could go undetected."
    return f"With {cases}, a change of about {formats(row.measure)[1](size)} or more could be detected."


def crashes(diff: Comparison) -> list[str]:
    runs = zip(diff.labels, (diff.baseline, *diff.candidates), strict=True)
    return [
        f"{label} crashed on {crashed:,} of {run.outcomes.height:,} answers, which count as failed."
        for label, run in runs
        if (crashed := run.totals["crashes"])
    ]


def notes(diff: Comparison) -> list[str]:
    """What could mislead a reader who saw only the figures."""
    found = diff.differences
    for label, run in zip(diff.labels, (diff.baseline, *diff.candidates), strict=True):
        found += scorer_errors(run, label)
    for pair in diff.contrasts:
        if taught := pair.shared.height - pair.held_out.height:
            found.append(f"Reported apart: {numbers.count(taught, 'case')} that the agent was taught on.")
    return list(dict.fromkeys(found))


def scorer_errors(run: Run, label: str) -> list[str]:
    errors = (
        run.scores.drop_nulls("error")
        .group_by("scorer", maintain_order=True)
        .agg(pl.len(), pl.first("error"))
    )
    return [
        f"{name} failed to score {numbers.count(n, 'answer')} of {label}, left out of its figures: "
        + shorten(error, 120)
        for name, n, error in errors.iter_rows()
    ]


def _named(measure: Measure) -> str:
    return measure.name if measure.scorer else title(measure).lower()


def _movement(row: Row) -> str:
    value, change = formats(row.measure)
    delta, low, high = row.change[:3]
    went = (
        f"went from {value(row.baseline)} to {value(row.candidate)}"
        if delta
        else f"stayed at {value(row.baseline)}"
    )
    counts = "" if row.fixed is None else f": {row.fixed:,} fixed, {row.broken:,} broken"
    counts += f", {row.flaky:,} flaky" if row.flaky else ""
    likely = (
        "" if low is None else f" The true change is likely within {numbers.change_span(low, high, change)}."
    )
    return f"{title(row.measure)} {went} on {numbers.count(row.change.n, 'case')}{counts}.{likely}"
