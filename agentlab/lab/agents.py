"""A lab's models and agents."""

from agentlab.lab.base import LabBase


class AgentMethods(LabBase):
    """A lab's models and agents."""
