"""The one handle on an experiment. It delegates, and holds no logic."""

from agentlab.lab.handle import Lab

__all__ = ["Lab"]
