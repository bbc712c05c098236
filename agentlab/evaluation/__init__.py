"""Datasets, scorers, the pass policy and runs."""

from agentlab.evaluation.case import Case, Fault
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.results import Result, RunInfo
from agentlab.evaluation.score import Metric, Score
from agentlab.evaluation.scoring import Scorer, scorer

__all__ = ["Case", "Fault", "Metric", "Policy", "Result", "RunInfo", "Score", "Scorer", "scorer"]
