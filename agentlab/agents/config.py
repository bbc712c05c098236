"""One version of an agent: what its code declared, and what tuning has added."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
from msgspec.structs import asdict, replace

from agentlab.errors import InputError
from agentlab.memory import Example, ExampleIndex, Guideline, Similarity
from agentlab.memory.examples import CLOSE
from agentlab.records.payload import from_json, to_json

History = Sequence[Mapping[str, Any]]
"""Earlier turns, as `{"role", "content"}` messages."""

_REMINDER = "\n\n(If this asks the same as the similar question above, the approved answer is: {})"
_TUNED = ("style", "guidelines", "examples", "example_count", "similarity", "tool_notes", "taught_cases")


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(from_json(to_json(value)), order="sorted")).hexdigest()[:16]


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool as it was declared. `code` is a hash of what it does."""

    name: str
    description: str
    parameters: dict[str, Any]
    code: str


class AgentConfig(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """An agent's configuration. A callable with an `agent_config` parameter gets one for each question.

    Attributes:
        number: The version, counted from 1; 0 for a candidate that is not stored.
        declared_instructions: The instructions in the code, which tuning may have edited since.
        model: The model's `identity`.
        code: A hash of the user's own callable; None for the ready-made agent.
        examples: All that the agent was taught; in `agent_config`, those retrieved, the nearest last.
        example_count: The most examples to retrieve for a question.
        similarity: What makes an example close to a question.
        tool_notes: By tool name, text that is added to the tool's own description.
        taught_cases: Ids of the cases whose feedback shaped this version.
    """

    name: str
    number: int = 0
    instructions: str = ""
    declared_instructions: str = ""
    description: str = ""
    greeting: str = ""
    suggested_questions: tuple[str, ...] = ()
    model: dict[str, Any] | None = None
    tools: tuple[ToolSpec, ...] = ()
    code: str | None = None
    max_steps: int = 10
    style: str = ""
    guidelines: tuple[Guideline, ...] = ()
    examples: tuple[Example, ...] = ()
    example_count: int = 3
    similarity: Similarity = "wording"
    tool_notes: dict[str, str] = {}
    taught_cases: tuple[str, ...] = ()

    @property
    def prompt(self) -> str:
        """The system prompt: instructions, style and guidelines. It is the same for every question."""
        rules = "".join(f"\n- {guideline}" for guideline in self.guidelines)
        parts = (self.instructions, self.style, rules and f"Follow these guidelines:{rules}")
        return "\n\n".join(part.strip() for part in parts if part.strip())

    @property
    def tool_descriptions(self) -> dict[str, str]:
        """Each tool's description, followed by its note."""
        own = {tool.name: tool.description for tool in self.tools}
        return {name: f"{text}\n{self.tool_notes.get(name, '')}".strip() for name, text in own.items()}

    @property
    def openai_tools(self) -> list[dict[str, Any]]:
        """The tools in the form that a chat request takes."""
        described = self.tool_descriptions
        functions = [
            {"name": tool.name, "description": described[tool.name], "parameters": tool.parameters}
            for tool in self.tools
        ]
        return [{"type": "function", "function": function} for function in functions]

    def messages(self, question: str, history: History = ()) -> list[dict[str, Any]]:
        """The prompt, the examples as turns, the history and the question, ready for a model."""
        messages = [{"role": "system", "content": self.prompt}] if self.prompt else []
        for example in self.examples:
            messages.append({"role": "user", "content": example.question})
            messages.append({"role": "assistant", "content": example.answer})
        # A small model avoids repeating its last answer unless told to, and then always does. Where the
        # examples differ, or there are tools or earlier turns, the question may need another answer.
        agreed = len({example.answer for example in self.examples}) == 1
        if agreed and (self.examples[-1].similarity or 0) > CLOSE and not (self.tools or history):
            question += _REMINDER.format(self.examples[-1].answer)
        return [*messages, *map(dict, history), {"role": "user", "content": question}]

    def for_question(self, question: str, held_out: tuple[str | None, str | None] | None = None) -> Self:
        """A copy with only the examples that are similar enough.

        `held_out` is the id and group of a case under evaluation, which must not see its own answer.
        """
        if not self.examples:
            return self
        case_id, group = held_out or (None, None)
        found = self._index.nearest(
            question, self.example_count, held_out=held_out is not None, case_id=case_id, group=group
        )
        return replace(self, examples=tuple(reversed(found)))

    def replace(self, **changes: Any) -> AgentConfig:
        """A candidate with some fields changed, for `agent.trying` or `agent.update`."""
        if unknown := changes.keys() - {"instructions", *_TUNED}:
            raise InputError(
                f"{sorted(unknown)} cannot be tuned; choose from {['instructions', *_TUNED]}, "
                "or change the arguments of lab.agent(...)."
            )
        try:
            return msgspec.json.decode(to_json(asdict(self) | changes | {"number": 0}), type=AgentConfig)
        except msgspec.ValidationError as error:
            raise InputError(f"The configuration is not valid: {error}.") from None

    def tuned_like(self, other: AgentConfig) -> AgentConfig:
        """This declaration with another version's tuning. Changed instructions in the code beat edits."""
        edited = other.declared_instructions == self.declared_instructions
        instructions = other.instructions if edited else self.declared_instructions
        tuned = {field: getattr(other, field) for field in _TUNED}
        return self.replace(instructions=instructions, **tuned)

    @cached_property
    def digest(self) -> str:
        """Equal for two configurations that differ at most in their number."""
        return digest(asdict(self) | {"number": 0})

    @cached_property
    def origin(self) -> str:
        """Equal for two configurations that come from the same arguments to `lab.agent`."""
        left_out = ("number", "instructions", *_TUNED)
        return digest({field: value for field, value in asdict(self).items() if field not in left_out})

    @cached_property
    def _index(self) -> ExampleIndex:
        return ExampleIndex(self.examples, self.similarity)

    def __repr__(self) -> str:
        return (
            f"AgentConfig({self.name!r}, number={self.number}, tools={[tool.name for tool in self.tools]}, "
            f"guidelines={len(self.guidelines)}, examples={len(self.examples)}, prompt={self.prompt!r})"
        )
