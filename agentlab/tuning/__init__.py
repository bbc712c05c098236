"""Tuning an agent from human feedback: the review deck, guidelines, and a checked update."""

from agentlab.tuning.deck import Card, Deck
from agentlab.tuning.instructions import Instructions
from agentlab.tuning.pairs import Pairs
from agentlab.tuning.plan import Plan
from agentlab.tuning.records import Review, Rule
from agentlab.tuning.trial import Trial
from agentlab.tuning.tuning import Tuning
from agentlab.tuning.updating import Outcome

__all__ = ["Card", "Deck", "Instructions", "Outcome", "Pairs", "Plan", "Review", "Rule", "Trial", "Tuning"]
