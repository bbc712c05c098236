"""Debug, evaluate and tune LLM agents inside Jupyter."""

# These load on first use, so a program that only records loads no frame library.
lazy from agentlab import operations, stats, widgets
lazy from agentlab.agents import Agent, AgentConfig, mcp_tools
lazy from agentlab.analysis.gate import GateError
lazy from agentlab.analysis.replay import ReplayError
lazy from agentlab.errors import (
    AgentlabError,
    AgentlabWarning,
    InputError,
    MissingExtraError,
    ModelError,
    NotFoundError,
    ReadOnlyError,
    StoreError,
)
lazy from agentlab.evaluation import Case, Dataset, Policy, Run, Score, Scorer, scorer, scorers
lazy from agentlab.lab import Lab
lazy from agentlab.models import Model
lazy from agentlab.privacy import Privacy
lazy from agentlab.records.assessment import Assessment
lazy from agentlab.records.span import Span
lazy from agentlab.records.trace import Trace
lazy from agentlab.tracing import current_span, in_context, span, trace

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
    "MissingExtraError",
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
