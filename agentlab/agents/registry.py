"""Turns the arguments of `lab.agent` into a version and an agent."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from agentlab.agents.agent import Agent
from agentlab.agents.config import AgentConfig, digest
from agentlab.agents.tools import Tool, code_of
from agentlab.agents.versions import Versions
from agentlab.errors import InputError
from agentlab.models import Model
from agentlab.records.payload import to_json
from agentlab.store import Store


class Agents:
    """A lab's agents, and every model, tool and function that this process has given them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._parts: dict[str, dict[str, Any]] = {}

    def open(self, name: str) -> Agent:
        versions = Versions(self._store, name)
        versions.current()
        return Agent(versions, None, self._parts.setdefault(name, {}))

    def declare(
        self,
        name: str,
        function: Callable[..., Any] | None,
        model: Model | None,
        tools: Iterable[Any],
        **settings: Any,
    ) -> Agent:
        if not isinstance(name, str) or not name.strip():
            raise InputError(
                f"The agent's name is {name!r:.80}; start with one, as in lab.agent('mine', ...)."
            )
        if function is None and model is None:
            if tools or any(value is not None for value in settings.values()):
                raise InputError(
                    f"Agent {name!r} has nothing to answer with; give it a model= or a function."
                )
            return self.open(name)
        if function is not None and not callable(function):
            raise InputError(f"Got {function!r:.80} as the agent's function; a model goes in model=.")
        if model is not None and not isinstance(model, Model):
            raise InputError(f"The model is {model!r:.80}; give al.Model(...) or al.Model.local().")
        made = _as_tools(tools)
        specs = [tool.spec for tool in made]
        code = None if function is None else code_of(function)
        config = _config(name=name, code=code, model=model and model.identity, tools=specs, **settings)
        parts: dict[str, Any] = {digest(spec): tool for spec, tool in zip(specs, made, strict=True)}
        parts |= {code: function} if code else {}
        parts |= {digest(model.identity): model} if model else {}
        versions = Versions(self._store, name)
        versions.declare(config)
        known = self._parts.setdefault(name, {})
        known |= parts
        return Agent(versions, config.origin, ChainMap(parts, known))


def _as_tools(given: Iterable[Any]) -> list[Tool]:
    tools: list[Tool] = []
    for item in [given] if callable(given) or isinstance(given, str) else given:
        if isinstance(item, Iterable) and not callable(item) and not isinstance(item, str | dict):
            tools += _as_tools(item)
        else:
            tools.append(
                item.as_tool() if isinstance(item, Agent) else item if isinstance(item, Tool) else Tool(item)
            )
    names = [tool.name for tool in tools]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"Two tools are named {min(repeated)!r}; rename one with al.agents.Tool(f, name=...)."
        )
    return tools


def _config(**fields: Any) -> AgentConfig:
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(given.get("suggested_questions"), str):
        given["suggested_questions"] = [given["suggested_questions"]]
    try:
        config = msgspec.json.decode(to_json(given), type=AgentConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"An argument of lab.agent is not valid: {error}.") from None
    if config.max_steps < 1:
        raise InputError(f"max_steps is {config.max_steps}; give 1 or more.")
    return msgspec.structs.replace(config, declared_instructions=config.instructions)
