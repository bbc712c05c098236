"""Datasets, scorers, the pass policy and runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentlab.evaluation.case import Case, Fault
from agentlab.evaluation.policy import Policy
from agentlab.evaluation.results import Result, RunInfo
from agentlab.evaluation.score import Metric, Score
from agentlab.evaluation.scoring import Scorer, scorer
from agentlab.evaluation.workspace import workdir

if TYPE_CHECKING:
    from agentlab.evaluation import scorers
    from agentlab.evaluation.dataset import Dataset
    from agentlab.evaluation.run import Run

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


def _load(name: str) -> Any:
    # On first use, so that a process started for one case never loads the frame libraries.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{name.lower()}")
    return getattr(module, name, module)


if not TYPE_CHECKING:
    __getattr__ = _load
