"""The one way to call a model: limiter, retries, reply cache and the embedded model."""

from agentlab.models.cache import ReplyBatch, ReplyCache
from agentlab.models.failures import BudgetError, ContextError, ReplyError
from agentlab.models.model import Messages, Model
from agentlab.models.registry import Models
from agentlab.models.reply import Delta, Reply, Token, ToolCall

__all__ = [
    "BudgetError",
    "ContextError",
    "Delta",
    "Messages",
    "Model",
    "Models",
    "Reply",
    "ReplyBatch",
    "ReplyCache",
    "ReplyError",
    "Token",
    "ToolCall",
]
