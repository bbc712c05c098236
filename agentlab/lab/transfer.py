"""Traces in and out of a lab."""

from agentlab.lab.base import LabBase


class TransferMethods(LabBase):
    """Traces in and out of a lab."""
