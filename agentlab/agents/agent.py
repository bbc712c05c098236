"""A named agent with versions: the ready-made one, or the user's own callable."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

lazy import polars as pl

from agentlab import tracing
from agentlab.agents import loop
from agentlab.agents.calling import call_agent
from agentlab.agents.config import AgentConfig, History, digest
from agentlab.agents.context import held_out
from agentlab.agents.conversation import Conversation, conversation_frame
from agentlab.agents.tools import Tool, usable_name
from agentlab.agents.turn import FUNCTION, Turn
from agentlab.agents.versions import Versions
from agentlab.errors import InputError, StoreError
from agentlab.models import Model
from agentlab.records.payload import from_json, to_json
from agentlab.records.readable import response_text
from agentlab.store import Store
from agentlab.tracing.decorator import parameters_of
from agentlab.tracing.scope import current_scope


class Agent:
    """What `lab.agent` returns. Call it with a question to get the answer and record a trace.

    It follows tuning: each call uses the newest version made from its own arguments to `lab.agent`.
    `at`, `trying` and `pinned` give copies that stay on one configuration.
    """

    span_kind = "agent"

    def __init__(self, versions: Versions, origin: str | None, parts: Mapping[str, Any]) -> None:
        self.name = versions.name
        self._stored: Versions | None = versions
        self._origin = origin
        # A lab holds no code and no key. Models, tools and functions are looked up here by their hashes.
        self._parts = parts
        self._pin: tuple[AgentConfig, str] | None = None

    @property
    def config(self) -> AgentConfig:
        return self._pin[0] if self._pin else self._versions.current(self._origin)

    @property
    def store(self) -> Store:
        return self._versions.store

    @property
    def model(self) -> Model | None:
        """None for a callable that was given no model."""
        model: Model | None = self._parts.get(digest(self.config.model))
        return model

    @property
    def takes_history(self) -> bool:
        """False for a callable with no `history` parameter, which never sees earlier turns."""
        return self._takes("history")

    @property
    def tunable(self) -> bool:
        """False for a callable with no `agent_config` parameter, which tuning cannot reach."""
        return self._takes("agent_config")

    def __call__(self, question: str, history: History = ()) -> Any:
        return self.respond(question, history, None)

    def respond(self, question: str, history: History, turn: Turn | None) -> Any:
        """Answer, and report the progress to a chat's turn."""
        if not isinstance(question, str):
            raise InputError(f"The question is {question!r:.80}; give text.")
        config, label = self._pin or self._labelled(self.config)
        function = self._part(config, config.code, "function") if config.code else None
        own_name = getattr(function, "__name__", None)
        inputs = {"question": question} | ({"history": history} if history else {})
        attributes = {"agentlab.agent.version": config.number or None, FUNCTION: own_name}
        attributes = {name: value for name, value in attributes.items() if value}
        with (
            self._recording(label),
            tracing.span(self.name, kind="agent", inputs=inputs, attributes=attributes) as root,
            turn.following(root, own_name) if turn else nullcontext(),
        ):
            asked = config.for_question(question, held_out())
            if asked.examples:
                root.set_attribute("agentlab.agent.examples", [e.question for e in asked.examples])
            if function is not None:
                answer = call_agent(
                    function, question, history, agent_config=asked, on_text=turn.write if turn else None
                )
            else:
                model = self._part(config, digest(config.model), "model")
                tools = {
                    spec.name: self._part(config, digest(spec), f"tool {spec.name!r}")
                    for spec in config.tools
                }
                answer = loop.run(model, tools, asked, question, history, turn)
            if turn:
                turn.conclude(answer, answer if isinstance(answer, str) else _readable(answer))
            else:
                root.outputs = answer
        return answer

    def conversation(self, conversation_id: str | None = None) -> Conversation:
        """Start a conversation, or reopen an earlier one."""
        return Conversation(self, conversation_id)

    def conversations(self) -> pl.DataFrame:
        """Earlier conversations, newest first: `conversation_id`, `title`, `turns`, `updated_at`."""
        return conversation_frame(self)

    def at(self, version: str | int) -> Agent:
        """The agent as it was at a tag or a version number."""
        return self._fixed(self._versions.get(version))

    def pinned(self) -> Agent:
        """The agent as it is now, whatever is applied to it later."""
        return self if self._pin else self._fixed(self.config)

    def trying(self, config: AgentConfig) -> Agent:
        """The agent with a candidate from `config.replace(...)`, which does not become current."""
        return self._fixed(self._versions.numbered(self._own(config)))

    def update(self, config: AgentConfig, note: str | None = None) -> AgentConfig:
        """Make a configuration current from the next message on. It joins an open store transaction."""
        return self._versions.put(self._own(config), note)

    def rollback(self, version: str | int) -> AgentConfig:
        """Go back to the tuning of an earlier version. The code, tools and model stay as they are now."""
        return self.update(self._versions.get(version))

    def tag(self, tag: str) -> AgentConfig:
        """Name this version. A tag that already names another is refused."""
        config = self._versions.tag(self.config, tag)
        if self._pin:
            self._pin = (config, tag)
        return config

    def as_tool(self, name: str | None = None) -> Tool:
        """The agent as a tool of another. `lab.agent` does this for each agent among its `tools`."""
        return _AgentTool(self, name)

    @property
    def _versions(self) -> Versions:
        if self._stored is None:
            raise StoreError(f"This copy of agent {self.name!r} was sent to another process without its lab.")
        return self._stored

    def _own(self, config: AgentConfig) -> AgentConfig:
        if not isinstance(config, AgentConfig) or config.name != self.name:
            raise InputError(f"Got {config!r:.80}; give agent.config.replace(...) of agent {self.name!r}.")
        return self.config.tuned_like(config)

    def _takes(self, parameter: str) -> bool:
        config = self.config
        return not config.code or parameter in parameters_of(self._part(config, config.code, "function"))

    def _labelled(self, config: AgentConfig) -> tuple[AgentConfig, str]:
        return config, self._versions.label(config)

    def _fixed(self, config: AgentConfig) -> Agent:
        agent = Agent(self._versions, self._origin, self._parts)
        agent._pin = self._labelled(config)
        return agent

    def _part(self, config: AgentConfig, key: str, what: str) -> Any:
        if key not in self._parts:
            raise InputError(
                f"Version {config.number} of agent {self.name!r} needs its {what} as it was then, and a lab "
                "stores no code or keys. Run lab.agent(...) with that version's arguments in this process."
            )
        return self._parts[key]

    def _recording(self, label: str) -> AbstractContextManager[None]:
        if self._stored is None and not isinstance(current_scope().sink, list):
            return nullcontext()
        store: Any = self._stored and self._stored.store  # a worker's capture needs no store
        return tracing.into(store, version=tracing.labels().get("version", label))

    def __getstate__(self) -> dict[str, Any]:
        config, label = self._pin or self._labelled(self.config)
        needed = [config.code] if config.code else [digest(config.model), *map(digest, config.tools)]
        parts = {key: self._parts[key] for key in needed if key in self._parts}
        return {**self.__dict__, "_stored": None, "_parts": parts, "_pin": (config, label)}

    def __repr__(self) -> str:
        config, label = self._pin or self._labelled(self.config)
        return f"Agent({self.name!r}, version={label!r}, tools={[tool.name for tool in config.tools]})"


class _AgentTool(Tool):
    def __init__(self, agent: Agent, name: str | None) -> None:
        config = agent.config
        self._origin = config.origin

        def ask(question: str) -> Any:
            return agent(question)

        ask.span_kind = "agent"  # type: ignore[attr-defined]
        description = config.description or f"Ask the {agent.name} agent."
        super().__init__(ask, name=name or usable_name(agent.name), description=description)

    def _code(self) -> str:
        return self._origin


def _readable(answer: Any) -> str:
    return response_text(from_json(to_json(answer))) or ""
