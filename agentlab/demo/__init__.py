"""The demo: a cloud-storage assistant, its questions, and recordings of two of its versions."""

from agentlab.demo.storage import storage_agent

__all__ = ["storage_agent"]
