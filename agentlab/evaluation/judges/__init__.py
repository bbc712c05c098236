"""Scorers that ask a model. Every name here but `Judge` makes one, and is offered in `al.scorers`."""

from agentlab.evaluation.judges.base import Judge
from agentlab.evaluation.judges.builtin import correctness, relevance, safety
from agentlab.evaluation.judges.own import guidelines, judge
from agentlab.evaluation.judges.rubrics import (
    boundaries,
    clarity,
    conclusions_supported,
    grounding,
    no_refusal_or_overstep,
    report_quality,
    task_completion,
    task_done,
    task_understanding,
    turns_effective,
)

__all__: list[str] = [
    "Judge",
    "boundaries",
    "clarity",
    "conclusions_supported",
    "correctness",
    "grounding",
    "guidelines",
    "judge",
    "no_refusal_or_overstep",
    "relevance",
    "report_quality",
    "safety",
    "task_completion",
    "task_done",
    "task_understanding",
    "turns_effective",
]
