"""Tuning an agent from human feedback."""

from agentlab.lab.base import LabBase


class TuningMethods(LabBase):
    """Tuning an agent from human feedback."""
