"""One question to put to an agent, and what a good answer to it looks like."""

import math
import re
import unicodedata
from typing import Any

import msgspec

from agentlab.fingerprint import digest
from agentlab.records.payload import clean_text, from_json, parse_json, to_json, to_text
from agentlab.records.readable import earlier_turns
from agentlab.tables import cell_text
lazy from agentlab.records.trace import Trace

EXPECTED_NAMES = ("answer", "expected", "expected_answer", "expected_response", "ground_truth")
"""The expectations on a trace that stand for its expected answer, in order of preference."""
INJECTED = "agentlab.injected_fault"
"""The attribute on the span of a tool call that a fault stood in for."""


def as_text(value: Any) -> str | None:
    """An answer or an expected answer as text, so that 4, 4.0 and "4" are all the same."""
    if type(value) is str:
        return clean_text(value) or None
    if type(value).__module__ == "numpy":
        value = value.tolist()
    exact = isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value) and value % 1)
    return to_json(value) if exact else cell_text(value)


def history_of(inputs: Any) -> list[dict[str, Any]]:
    """The turns before the request in a span's inputs, as a case holds them."""
    return [{"content": turn.content, "role": turn.role} for turn in earlier_turns(inputs)]


def decoded(value: Any) -> Any:
    """A cell as a JSON value. A sheet or an expectation holds a list or an object as its JSON text."""
    if not isinstance(value, str):
        return from_json(to_json(value))
    return parse_json(value) if value.lstrip().startswith(("[", "{")) else value


def items_of(value: Any, separator: str = r"\n") -> list[str]:
    """The texts in a list, or between the matches of a pattern."""
    value = decoded(value)
    items = (
        re.split(separator, value)
        if isinstance(value, str)
        else value
        if isinstance(value, list)
        else [value]
    )
    return [text.strip() for text in map(as_text, items) if text and text.strip()]


class Fault(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A failure to inject into a tool, which then does not run.

    Attributes:
        error: The tool raises an error with this message. Without it, the tool returns `result`.
        times: How many calls fail before the tool works again; None for all of them.
    """

    tool: str
    error: str | None = None
    result: Any = None
    times: int | None = None


class Case(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A test case. `case["column"]` reads any of its columns, the user's own included.

    Attributes:
        case_id: Made from the question, the earlier turns and the faults, unless given.
        alternatives: Other answers that are as right as `expected`.
        history: The earlier turns, as `{"role", "content"}` messages.
        tags: Labels to break results down by, such as `intent`, `skill` and `boundary`.
        facts: What a right answer must state.
        tool_order: Tools that must be called in this order; other calls may come between them.
        tool_arguments: For each tool, arguments that one of its calls must have.
        group: Cases of one group, such as paraphrases, count as one cluster in statistics.
        trace_id: The trace that the case was taken from.
        columns: The user's own columns.
    """

    question: str
    expected: str | None = None
    case_id: str = ""
    alternatives: list[str] = []
    history: list[dict[str, Any]] = []
    tags: dict[str, str] = {}
    facts: list[str] = []
    required_tools: list[str] = []
    forbidden_tools: list[str] = []
    tool_order: list[str] = []
    tool_arguments: dict[str, dict[str, Any]] = {}
    faults: list[Fault] = []
    group: str | None = None
    trace_id: str | None = None
    columns: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not self.case_id:
            msgspec.structs.force_setattr(self, "case_id", self.identity)

    @property
    def identity(self) -> str:
        """A hash of what the agent is given. Differences that nobody can see do not count."""
        question = unicodedata.normalize("NFC", self.question).replace("\xa0", " ").strip()
        return digest([question, self.history, self.faults])

    @classmethod
    def from_trace(cls, trace: Trace, expectations: dict[str, Any] | None = None) -> Case:
        """The case that a trace answered, with the answer, alternatives and facts that it expects."""
        if expectations is None:
            expectations = {a.name: a.value for a in trace.assessments if a.type == "expectation"}
        expected = next((expectations[name] for name in EXPECTED_NAMES if name in expectations), None)
        facts, others = (items_of(expectations.get(name)) for name in ("expected_facts", "alternatives"))
        answers = list(filter(None, map(as_text, [expected, *others])))
        return cls(
            question=trace.request or "",
            expected=answers[0] if answers else None,
            alternatives=answers[1:],
            history=history_of(trace.root.inputs),
            facts=facts,
            tags={name: to_text(value) for name, value in trace.tags.items()},
            group=trace.session_id,
            trace_id=trace.trace_id,
        )

    @property
    def answers(self) -> list[str]:
        """Every answer that counts as right."""
        return [] if self.expected is None else [self.expected, *self.alternatives]

    @property
    def cluster(self) -> str:
        """The case's group, else its own id. A paraphrase's group is the cluster of its original."""
        return self.group or self.case_id

    def __getitem__(self, name: str) -> Any:
        if name in self.columns:
            return self.columns[name]
        return getattr(self, name) if name in self.__struct_fields__ else self.tags[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{k}={v!r}' for k, v in msgspec.to_builtins(self).items())})"
