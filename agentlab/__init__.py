"""Debug, evaluate and tune LLM agents inside Jupyter."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentlab.errors import (
    AgentlabError,
    AgentlabWarning,
    InputError,
    ModelError,
    NotFoundError,
    ReadOnlyError,
    StoreError,
)

if TYPE_CHECKING:
    from agentlab import operations, stats, widgets
    from agentlab.agents import Agent, AgentConfig, mcp_tools
    from agentlab.analysis.gate import GateError
    from agentlab.analysis.replay import ReplayError
    from agentlab.evaluation import Case, Dataset, Policy, Run, Score, Scorer, scorer, scorers
    from agentlab.lab import Lab
    from agentlab.models import Model
    from agentlab.privacy import Privacy
    from agentlab.records.assessment import Assessment
    from agentlab.records.span import Span
    from agentlab.records.trace import Trace
    from agentlab.tracing import current_span, in_context, span, trace

# Names are imported on first use, so that a program that only records never loads the frame libraries.
_HOMES = {
    "agents": ("Agent", "AgentConfig", "mcp_tools"),
    "analysis.gate": ("GateError",),
    "analysis.replay": ("ReplayError",),
    "evaluation": ("Case", "Dataset", "Policy", "Run", "Score", "Scorer", "scorer", "scorers"),
    "lab": ("Lab",),
    "models": ("Model",),
    "privacy": ("Privacy",),
    "records.assessment": ("Assessment",),
    "records.span": ("Span",),
    "records.trace": ("Trace",),
    "tracing": ("current_span", "in_context", "span", "trace"),
}

__all__ = [
    "Agent",
    "AgentConfig",
    "AgentlabError",
    "AgentlabWarning",
    "Assessment",
    "Case",
    "Dataset",
    "GateError",
    "InputError",
    "Lab",
    "Model",
    "ModelError",
    "NotFoundError",
    "Policy",
    "Privacy",
    "ReadOnlyError",
    "ReplayError",
    "Run",
    "Score",
    "Scorer",
    "Span",
    "StoreError",
    "Trace",
    "current_span",
    "in_context",
    "mcp_tools",
    "operations",
    "scorer",
    "scorers",
    "span",
    "stats",
    "trace",
    "widgets",
]


def _load(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'agentlab' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), None)
    value = getattr(import_module(f"agentlab.{home}"), name) if home else import_module(f"agentlab.{name}")
    globals()[name] = value
    return value


if not TYPE_CHECKING:  # a visible __getattr__ would hide misspelt names from type checkers
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
