"""Agents: the callable protocol, the ready-made agent, versions, tools and conversations."""

from agentlab.agents.agent import Agent
from agentlab.agents.calling import call_agent, wait
from agentlab.agents.config import AgentConfig
from agentlab.agents.context import approvals, request_approval, under_evaluation
from agentlab.agents.conversation import Conversation
from agentlab.agents.loop import HaltError
from agentlab.agents.mcp import McpError, mcp_tools
from agentlab.agents.tools import Tool
from agentlab.agents.turn import Approval, Event, Step, Turn
from agentlab.agents.versions import find_config

__all__ = [
    "Agent",
    "AgentConfig",
    "Approval",
    "Conversation",
    "Event",
    "HaltError",
    "McpError",
    "Step",
    "Tool",
    "Turn",
    "approvals",
    "call_agent",
    "find_config",
    "mcp_tools",
    "request_approval",
    "under_evaluation",
    "wait",
]
