"""Similarity between texts, and the examples and guidelines that agents and judges remember."""

from agentlab.memory.duplicates import near_duplicates
from agentlab.memory.examples import ExampleIndex
from agentlab.memory.records import Example, Guideline
from agentlab.memory.similarity import Index, Match, Similarity, normalise, similarity
from agentlab.memory.variety import varied_order

__all__ = [
    "Example",
    "ExampleIndex",
    "Guideline",
    "Index",
    "Match",
    "Similarity",
    "near_duplicates",
    "normalise",
    "similarity",
    "varied_order",
]
