"""Scorers saved in a lab, and the watcher that scores new traces with them."""

from agentlab.evaluation.online.process import OnlineScoring
from agentlab.evaluation.online.saved import KINDS, SavedScorer, SavedScorers
from agentlab.evaluation.online.watcher import Watcher

__all__ = ["KINDS", "OnlineScoring", "SavedScorer", "SavedScorers", "Watcher"]
