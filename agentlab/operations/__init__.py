"""A record of why an agent acted: tickets, what it saw, its tool calls, decisions and checks."""

from agentlab.operations.guarding import NotPermittedError, gateway
from agentlab.operations.hashing import parameters_hash
from agentlab.operations.noting import context, decision, validation
from agentlab.operations.records import records_of
from agentlab.operations.tasks import Task, current_task, task

__all__ = [
    "NotPermittedError",
    "Task",
    "context",
    "current_task",
    "decision",
    "gateway",
    "parameters_hash",
    "records_of",
    "task",
    "validation",
]
