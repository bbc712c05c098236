"""The operational record."""

from agentlab.lab.base import LabBase


class OperationMethods(LabBase):
    """The operational record."""
