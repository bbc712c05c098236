"""Single cases: answers, scores and steps."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rapidfuzz.distance import LCSseq

from agentlab.analysis import numbers
from agentlab.analysis.sidebyside import CaseDiff, ConfigDiff
from agentlab.analysis.steps import Step, shorten, steps
from agentlab.analysis.tracediff import Pair, TraceDiff
from agentlab.evaluation.frames import CRASHED
from agentlab.evaluation.results import Result
from agentlab.evaluation.score import Score
from agentlab.records.trace import Trace
from agentlab.reports.blocks import Block, Marked, Patch, StepRow, Steps, Table, Text, Tone, Verdict
from agentlab.reports.language import count, said, t

TRACED = 200
"""The cases in one report that come with their steps."""

TONES: dict[str | None, Tone] = {
    **dict.fromkeys(("better", "fixed", "higher", "still passing"), "good"),
    **dict.fromkeys(("worse", "broken", "lower", "failed", "crashed"), "bad"),
    **dict.fromkeys(("flaky", "undecided", None), "warn"),
}

_ROWS = 60
_PAYLOAD = 180
_WORDS = re.compile(r"[A-Za-z0-9_]+|.", re.DOTALL)


def clip(text: str | None, limit: int) -> str:
    """Text with its line breaks, and a mark if it had to be cut."""
    text = text or ""
    return (
        text
        if len(text) <= limit
        else t(
            f"{text[:limit]}… ({len(text) - limit:,} more characters)",
            f"{text[:limit]}…（还有 {len(text) - limit:,} 个字符）",
        )
    )


def answers(labels: Sequence[str], results: Sequence[Result], limit: int = 4000) -> list[Block]:
    """One case's answers and scores, a column for each version."""
    case = results[-1].case
    rows = [
        [
            t("Answer", "回答"),
            *(
                clip(r.answer if r.error is None else t(f"Crashed: {r.error}", f"崩溃：{r.error}"), limit)
                for r in results
            ),
        ]
    ]
    names = dict.fromkeys(name for result in results for name in result.scores)
    rows += [[name, *(clip(_score(result.scores.get(name)), limit) for result in results)] for name in names]
    expected = [Text(t("Expected: ", "预期：") + clip(case.expected, limit))] if case.expected else []
    return [*expected, Table(["", *labels], rows, even=True)]


def side_by_side(diff: CaseDiff) -> list[Block]:
    row, pair = diff.row, diff.contrast
    sides = (pair.baseline, row["baseline_trace_id"]), (pair.candidate, row["candidate_trace_id"])
    results = [next(r for r in run.records if r.trace_id == trace_id) for run, trace_id in sides]
    return [
        Verdict(
            f"Case {row['case_id']}: {row['change']}",
            clip(row["question"], 4000),
            TONES.get(row["change"], "plain"),
        ),
        *trial_note(row, diff.labels),
        *answers(diff.labels, results),
        *trace_diff(diff.steps),
        *(configuration(diff.config) if diff.config.changes else ()),
    ]


def trial_note(row: dict[str, Any], labels: Sequence[str]) -> list[Block]:
    shares = [
        t(f"{numbers.percent(row[side])} in {label}", f"{label} 为 {numbers.percent(row[side])}")
        for side, label in zip(("baseline", "candidate"), labels, strict=True)
    ]
    return (
        [
            Text(
                t(
                    f"Trials passed: {', '.join(shares)}. One of each is shown.",
                    f"试验通过率：{'，'.join(shares)}。各显示一次。",
                ),
                "aside",
            )
        ]
        if row["change"] == "flaky"
        else []
    )


def configuration(diff: ConfigDiff) -> list[Block]:
    if not diff.known:
        return [
            Text("The prompts of these versions were neither stored nor recorded in their traces.", "aside")
        ]
    patches: list[Block] = [Patch(said(part), lines) for part, lines in diff.changes.items()]
    return patches or [
        Text(
            t(
                f"No difference in: {'; '.join(diff.baseline)}.",
                f"没有差异：{'；'.join(map(said, diff.baseline))}。",
            ),
            "aside",
        )
    ]


def trace_diff(diff: TraceDiff) -> list[Block]:
    changes = [pair.change for pair in diff.pairs]
    focus = diff.parting or 0
    # Unchanged steps stay only beside a change.
    near = {at + offset for at, change in enumerate(changes) if change != "same" for offset in (-1, 0, 1)}
    shown = [at for at in range(len(changes)) if at in near or len(changes) <= 8]
    start = max(sum(at < focus for at in shown) - _ROWS // 3, 0)
    rows = {at: _row(at, diff.pairs[at], at == diff.parting) for at in shown[start : start + _ROWS]}
    return [Text(said(diff.summary), "heading"), Steps(diff.labels, list(_with_gaps(rows, changes)))]


def trace_steps(trace: Trace, span_id: str | None) -> Steps:
    """A trace's steps, with the one that is suspected marked."""
    own = steps(trace)
    focus = next((at for at in reversed(range(len(own))) if own[at].span_id == span_id), None)
    start = max(min((focus or 0) - _ROWS // 2, len(own) - _ROWS), 0)
    rows = {
        at: StepRow(
            at + 1,
            step.name,
            [[(_line(step), False)]],
            t("suspected", "可疑") if at == focus else "",
            at == focus,
            step.spoken,
        )
        for at, step in enumerate(own[start : start + _ROWS], start)
    }
    return Steps([""], list(_with_gaps(rows, [""] * len(own))))


def _score(score: Score | None) -> str:
    if score is None or score.error:
        return t(f"Error: {score.error}", f"错误：{score.error}") if score else numbers.UNKNOWN
    match score.value:
        case None:
            value = t("no value", "无值") if score.reason else t("not applicable", "不适用")
        case bool(passed):
            value = t("✓ pass", "✓ 通过") if passed else t("✗ fail", "✗ 未通过")
        case other:
            value = other if isinstance(other, str) else numbers.number(other)
    reason = t(CRASHED, "智能体没有给出回答。") if score.reason == CRASHED else score.reason
    return f"{value}: {reason}" if reason else value


def _with_gaps(rows: dict[int, StepRow], changes: Sequence[str]) -> Iterator[StepRow]:
    for shown, group in groupby(range(len(changes)), rows.__contains__):
        places = list(group)
        if shown:
            yield from (rows[at] for at in places)
        else:
            same = all(changes[at] == "same" for at in places)
            noun = ("identical step", "个相同的步骤") if same else ("more step", "个其他步骤")
            yield StepRow(None, count(len(places), *noun))


def _payloads(step: Step) -> tuple[str, str]:
    return step.arguments, step.result if step.error is None else t(
        f"failed: {step.error}", f"失败：{step.error}"
    )


def _line(step: Step) -> str:
    limits = _PAYLOAD, _PAYLOAD if step.spoken or step.error else _PAYLOAD // 2
    return " → ".join(
        shorten(text, limit) for text, limit in zip(_payloads(step), limits, strict=True) if text
    )


def _row(at: int, pair: Pair, first: bool) -> StepRow:
    before, after = pair
    if pair.change == "same":
        return StepRow(at + 1, pair.step.name, [[(_line(pair.step), False)]], spoken=pair.step.spoken)
    sides: list[Marked | None] = [step and [(_line(step), False)] for step in pair]
    if before and after and pair.change != "other words":
        arguments, results = (
            _marked(*texts) for texts in zip(_payloads(before), _payloads(after), strict=True)
        )
        sides = [
            [*given, (" → " if given and got else "", False), *got]
            for given, got in zip(arguments, results, strict=True)
        ]
    return StepRow(at + 1, pair.step.name, sides, said(pair.change), first, pair.step.spoken)


def _marked(before: str, after: str) -> tuple[Marked, Marked]:
    """Both texts with what differs marked, and long stretches that are the same left out."""
    if before == after:
        same = [(shorten(before, _PAYLOAD // 2), False)] if before else []
        return same, same
    words = [_WORDS.findall(text[:20_000]) for text in (before, after)]
    sides: tuple[list[tuple[str, bool]], ...] = ([], [])
    for edit in LCSseq.opcodes(*words):
        tag, pieces = (
            edit.tag,
            (words[0][edit.src_start : edit.src_end], words[1][edit.dest_start : edit.dest_end]),
        )
        for side, own in zip(sides, pieces, strict=True):
            text, room = "".join(own), _PAYLOAD - sum(len(piece) for piece, _ in side)
            if tag == "equal" and len(text) > 70:
                text = f"{text[:24]} … {text[-36:]}"
            if text and room >= 0:
                side.append((text if len(text) <= room else text[:room] + "…", tag != "equal"))
    return sides[0], sides[1]
