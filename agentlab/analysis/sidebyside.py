"""One case in two versions, and what changed between their configurations."""

import difflib
from functools import cached_property
from typing import Any

import polars as pl

from agentlab.analysis.contrast import Contrast
from agentlab.analysis.shown import Shown
from agentlab.analysis.steps import canonical
from agentlab.analysis.tracediff import TraceDiff
from agentlab.evaluation.run import Run
from agentlab.records.messages import as_messages
lazy from agentlab.agents import find_config
lazy from agentlab.reports import cases
lazy from agentlab.reports.blocks import Block

_SAMPLE = 20  # traces searched for a system prompt


class ConfigDiff(Shown):
    """The prompts and tool descriptions of two versions.

    Attributes:
        known: False when either side's configuration was neither stored nor recorded in its traces.
        changes: For each part that differs, the lines of a unified diff.
    """

    def __init__(self, baseline: dict[str, str], candidate: dict[str, str], labels: tuple[str, str]) -> None:
        self.baseline, self.candidate, self.labels = baseline, candidate, labels
        self.known = bool(baseline and candidate)
        sides = {part: (baseline.get(part, ""), candidate.get(part, "")) for part in baseline | candidate}
        self.changes = {
            part: list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))[2:]
            for part, (before, after) in sides.items()
            if self.known and before.splitlines() != after.splitlines()
        }

    def _blocks(self) -> list[Block]:
        return cases.configuration(self)


class CaseDiff(Shown):
    """A case in the baseline and the candidate.

    Attributes:
        row: The case's row of `Comparison.cases`, with both answers.
    """

    def __init__(self, contrast: Contrast, row: dict[str, Any]) -> None:
        self.contrast, self.row = contrast, row
        self.labels = contrast.labels
        self._sides = {"baseline": contrast.baseline, "candidate": contrast.candidate}

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row for each version and scorer, with the `reason` or `error`."""
        return pl.concat(
            run.scores.filter(trace_id=self.row[f"{side}_trace_id"]).select(
                pl.lit(label).alias("version"), "scorer", "value", "label", "passed", "reason", "error"
            )
            for label, (side, run) in zip(self.labels, self._sides.items(), strict=True)
        )

    @cached_property
    def steps(self) -> TraceDiff:
        before, after = (
            run.store.get_trace(self.row[f"{side}_trace_id"]) for side, run in self._sides.items()
        )
        return TraceDiff(before, after, self.labels)

    @cached_property
    def config(self) -> ConfigDiff:
        return config_diff(self.contrast)

    def _blocks(self) -> list[Block]:
        return cases.side_by_side(self)


def config_diff(contrast: Contrast) -> ConfigDiff:
    runs = contrast.baseline, contrast.candidate
    before, after = map(_stored, runs)
    if not (before and after):
        before, after = (_recorded(run, contrast.shared.head(_SAMPLE)) for run in runs)
    return ConfigDiff(before, after, contrast.labels)


def _stored(run: Run) -> dict[str, str]:
    number = run.info.agent_version
    config = find_config(run.store, number, run.info.agent) if number else None
    if config is None:
        return {}
    parameters = {tool.name: canonical(tool.parameters) for tool in config.tools}
    codes = {"the agent": config.code} | {tool.name: tool.code for tool in config.tools}
    return {
        "Prompt": config.prompt,
        **{f"Tool {name}": f"{text}\n{parameters[name]}" for name, text in config.tool_descriptions.items()},
        "Examples": "\n".join(f"{example.question} → {example.answer}" for example in config.examples),
        "Model": "\n".join(f"{k}: {v}" for k, v in (config.model or {}).items() if k != "base_url"),
        "Code, by its hash": "\n".join(f"{name}: {code}" for name, code in codes.items() if code),
    }


def _recorded(run: Run, cases: pl.DataFrame) -> dict[str, str]:
    """The system prompt of the first of these cases to have one."""
    for trace in run.store.get_traces(
        cases.join(run.outcomes, on="case_id", maintain_order="left")["trace_id"]
    ):
        for span in trace.find(kind="llm")[:1]:
            if system := [m.content for m in as_messages(span.inputs) or () if m.role == "system"]:
                return {"System prompt, as recorded": "\n".join(system)}
    return {}
