"""The demo: a cloud-storage assistant, its questions, and recordings of two of its versions."""

from agentlab.demo.checks import scorers
from agentlab.demo.command import run
from agentlab.demo.recordings import lab, questions
from agentlab.demo.storage import storage_agent

__all__ = ["lab", "questions", "run", "scorers", "storage_agent"]
