"""A lab's datasets and runs."""

from agentlab.lab.base import LabBase


class EvaluationMethods(LabBase):
    """A lab's datasets and runs."""
