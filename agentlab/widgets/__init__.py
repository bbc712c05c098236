"""Notebook widgets. Each is a thin view over plain Python calls, and needs only the kernel connection."""

# These load on first use, so one widget does not load the libraries behind the others.
lazy from agentlab.widgets.assessments.widget import Assessments
lazy from agentlab.widgets.chat.widget import Chat
lazy from agentlab.widgets.deck.widget import ReviewDeck
lazy from agentlab.widgets.explorer.widget import Explorer
lazy from agentlab.widgets.runs.widget import Runs
lazy from agentlab.widgets.scorers.widget import Scorers
lazy from agentlab.widgets.traces.widget import Traces
lazy from agentlab.widgets.tuning.widget import Tuning
lazy from agentlab.widgets.weekly.widget import WeeklyReview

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
