"""A lab's saved scorers, online scoring and checks of a judge."""

from agentlab.lab.base import LabBase


class ScoringMethods(LabBase):
    """A lab's saved scorers, online scoring and checks of a judge."""
