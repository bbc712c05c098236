"""Datasets, scorers, the pass policy and runs."""

# These load on first use, so a process started for one case loads no frame library.
lazy from agentlab.evaluation import scorers
lazy from agentlab.evaluation.case import Case, Fault
lazy from agentlab.evaluation.dataset import Dataset
lazy from agentlab.evaluation.policy import Policy
lazy from agentlab.evaluation.results import Result, RunInfo
lazy from agentlab.evaluation.run import Run
lazy from agentlab.evaluation.score import Metric, Score
lazy from agentlab.evaluation.scoring import Scorer, scorer
lazy from agentlab.evaluation.workspace import workdir

__all__ = [
    "Case",
    "Dataset",
    "Fault",
    "Metric",
    "Policy",
    "Result",
    "Run",
    "RunInfo",
    "Score",
    "Scorer",
    "scorer",
    "scorers",
    "workdir",
]
