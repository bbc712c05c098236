"""The ready-made agent: ask the model, run the tools that it calls, and ask again."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from agentlab import privacy, tracing
from agentlab.agents.config import AgentConfig, History
from agentlab.agents.context import check_stopped
from agentlab.agents.tools import Tool
from agentlab.agents.turn import Turn
from agentlab.errors import AgentlabError, ModelError
from agentlab.models import Model, Reply, ToolCall
from agentlab.records.payload import parse_json, to_text
from agentlab.tracing.scope import current_scope


class HaltError(AgentlabError):
    """Ends the agent's answer. Any other error in a tool is shown to the model, which may try another way."""


def run(
    model: Model,
    tools: Mapping[str, Tool],
    config: AgentConfig,
    question: str,
    history: History,
    turn: Turn | None,
) -> str:
    messages = config.messages(question, history)
    for _ in range(config.max_steps):
        reply = _ask(model, messages, config, turn)
        if not reply.tool_calls:
            if reply.finish_reason == "length":
                tracing.current_span().set_attribute("agentlab.truncated", True)
            return reply.text
        if turn:
            turn.clear()
        messages.append(reply.message())
        for call in reply.tool_calls:
            check_stopped()
            messages.append({"role": "tool", "tool_call_id": call.id, "content": _result(call, tools)})
    raise HaltError(
        f"Agent {config.name!r} was still calling tools after {config.max_steps} model calls; "
        "see its trace for a loop, or raise max_steps=."
    )


def _ask(model: Model, messages: list[dict[str, Any]], config: AgentConfig, turn: Turn | None) -> Reply:
    check_stopped()
    if turn is None:  # nobody is watching, and a whole reply can be retried where a broken stream cannot
        return model.chat(messages, tools=config.openai_tools)
    with closing(model.stream(messages, tools=config.openai_tools)) as deltas:
        for delta in deltas:
            turn.think(delta.reasoning)
            turn.write(delta.text)
    assert delta.reply is not None
    return delta.reply


def _result(call: ToolCall, tools: Mapping[str, Tool]) -> str:
    try:
        if call.name not in tools:
            raise ValueError(f"There is no tool {call.name!r}; the tools are {list(tools)}.")
        arguments = tools[call.name].parse(call.arguments)
    except ValueError as error:
        with tracing.LiveSpan(current_scope(), call.name, "tool", parse_json(call.arguments)) as span:
            span.set_error(f"Invalid call: {error}")
        return f"Error: invalid call: {error}"
    try:
        return to_text(tools[call.name](**arguments))
    except HaltError, ModelError:
        raise
    except Exception as error:
        return privacy.mask_credentials(f"Error: {str(error) or type(error).__name__}")
