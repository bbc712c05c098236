"""The embedded model: llama.cpp's server in a child process, behind the same client as any endpoint."""

from agentlab.models.local.model import LocalModel

__all__ = ["LocalModel"]
