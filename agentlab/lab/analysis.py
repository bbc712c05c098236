"""Comparisons, trends, causes, gates and reports."""

from agentlab.lab.base import LabBase


class AnalysisMethods(LabBase):
    """Comparisons, trends, causes, gates and reports."""
