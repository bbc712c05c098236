"""Notebook widgets. Each is a thin view over plain Python calls, and needs only the kernel connection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentlab.widgets.assessments.widget import Assessments
    from agentlab.widgets.chat.widget import Chat
    from agentlab.widgets.deck.widget import ReviewDeck
    from agentlab.widgets.explorer.widget import Explorer
    from agentlab.widgets.runs.widget import Runs
    from agentlab.widgets.scorers.widget import Scorers
    from agentlab.widgets.traces.widget import Traces
    from agentlab.widgets.tuning.widget import Tuning
    from agentlab.widgets.weekly.widget import WeeklyReview

# Each widget is imported on first use, so that showing one does not load the libraries behind the others.
_FOLDERS = {
    "Assessments": "assessments",
    "Chat": "chat",
    "Explorer": "explorer",
    "ReviewDeck": "deck",
    "Runs": "runs",
    "Scorers": "scorers",
    "Traces": "traces",
    "Tuning": "tuning",
    "WeeklyReview": "weekly",
}

__all__ = [
    "Assessments",
    "Chat",
    "Explorer",
    "ReviewDeck",
    "Runs",
    "Scorers",
    "Traces",
    "Tuning",
    "WeeklyReview",
]


def _load(name: str) -> Any:
    if name not in _FOLDERS:
        raise AttributeError(f"module 'agentlab.widgets' has no attribute {name!r}")
    return getattr(import_module(f"agentlab.widgets.{_FOLDERS[name]}.widget"), name)


if not TYPE_CHECKING:  # a visible __getattr__ would hide misspelt names from type checkers
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
