"""A lab's models and agents."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

lazy import polars as pl

from agentlab.lab.base import LabBase
lazy from agentlab.agents import Agent
lazy from agentlab.agents.registry import Agents
lazy from agentlab.agents.versions import renew_digests, version_frame
lazy from agentlab.models import Model, Models


class AgentMethods(LabBase):
    """A lab's models and agents."""

    @cached_property
    def models(self) -> Models:
        """The models that `add_model` has named in this process."""
        return Models()

    def add_model(self, name: str, model: Model) -> None:
        """Offer a model by name to widgets and saved scorers. Neither its URL nor its key is stored."""
        self.models.add(name, model)

    def agent(
        self,
        name: str,
        function: Callable[..., Any] | None = None,
        *,
        model: Model | str | None = None,
        instructions: str | None = None,
        tools: Iterable[Any] = (),
        description: str | None = None,
        greeting: str | None = None,
        suggested_questions: Sequence[str] | None = None,
        max_steps: int | None = None,
    ) -> Agent:
        """Make a tool-calling agent on a model, or give your own callable a name and versions.

        Unchanged arguments give the current version, and changed ones a new version that keeps
        the tuning. The name alone opens the agent.

        Args:
            name: The agent's name in this lab.
            function: Your own agent: sync, async or a generator of text, taking the question.
                It is given `history` and `agent_config` if it has those parameters.
            model: A model, or a name given to `add_model`.
            instructions: The system prompt.
            tools: Functions, other agents, or what `al.mcp_tools` returns.
            description: What the agent is for. Another agent that has it as a tool reads this.
            greeting: The first thing that a chat shows.
            suggested_questions: Offered at the start of a chat.
            max_steps: The most model calls for one answer; 10 by default.
        """
        return self._agents.declare(
            name,
            function,
            self.models[model] if isinstance(model, str) else model,
            tools,
            instructions=instructions,
            description=description,
            greeting=greeting,
            suggested_questions=suggested_questions,
            max_steps=max_steps,
        )

    def agents(self) -> pl.DataFrame:
        """Every version of every agent, with its tags and prompt."""
        return version_frame(self.store)

    def _after_purge(self) -> None:
        super()._after_purge()
        renew_digests(self.store)

    @cached_property
    def _agents(self) -> Agents:
        return Agents(self.store)
