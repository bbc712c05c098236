"""Turning a running program into spans."""

from agentlab.tracing.decorator import trace
from agentlab.tracing.live import LiveSpan, current_span, span
from agentlab.tracing.recording import capture, intercept_tools, into, labels, listen, untraced
from agentlab.tracing.scope import in_context

__all__ = [
    "LiveSpan",
    "capture",
    "current_span",
    "in_context",
    "intercept_tools",
    "into",
    "labels",
    "listen",
    "span",
    "trace",
    "untraced",
]
