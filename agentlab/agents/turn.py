"""One question and its answer in a chat, live or read back from its trace."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from agentlab import privacy, tracing
from agentlab.agents.context import Stopped, in_turn
from agentlab.errors import InputError
from agentlab.records.messages import as_messages
from agentlab.records.payload import clean_text, from_json, map_json, to_json
from agentlab.records.span import Span
from agentlab.records.trace import Trace

FUNCTION = "agentlab.agent.function"
"""On an agent's span, the name of the user's callable. Its own span is not a step."""
_STOPPED = "agentlab.stopped"

State = Literal["running", "done", "stopped", "error"]


class Step(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """A span of the turn: a `tool` call, a sub-`agent`, an `llm` call or any other kind.

    Attributes:
        parent_id: The step that it is part of; None for one that the agent took itself.
        inputs: None for a model call, whose messages are in the trace. So is `outputs`.
        reasoning: What a model thought.
        text: What a model said before it called tools.
    """

    step_id: str
    parent_id: str | None = None
    kind: str
    name: str
    state: State
    inputs: Any = None
    outputs: Any = None
    error: str | None = None
    duration_ms: float | None = None
    reasoning: str = ""
    text: str = ""


class Approval(msgspec.Struct, frozen=True):
    """A tool call that waits for a person's yes or no."""

    approval_id: int
    tool: str
    arguments: Any
    reason: str | None


class Event(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """A change in a turn.

    `text` and `reasoning` add `text`. `step` starts or ends `step`. `clear` withdraws the answer so far,
    which only led up to a tool call. `approval` opens `approval` or, with none, closes it. `end` is last.
    """

    type: Literal["text", "reasoning", "step", "clear", "approval", "end"]
    text: str = ""
    step: Step | None = None
    approval: Approval | None = None


class Turn:
    """Iterate over it for its events, from the first to the end. Any thread may use it.

    Attributes:
        answer: The text so far. A stopped or failed turn keeps it.
        approval: The request that is waiting for `approve`, if any.
    """

    def __init__(self, question: str) -> None:
        self.question = question
        self.answer = ""
        self.state: State = "running"
        self.error: str | None = None
        self.trace_id: str | None = None
        self.approval: Approval | None = None
        self._steps: dict[str, Step] = {}
        self._events: list[Event] = []
        self._changed = threading.Condition()
        self._asking = threading.Lock()
        self._approved = False
        self._root: tracing.LiveSpan | None = None
        self._agent_spans: set[str | None] = set()
        self._function: str | None = None

    @classmethod
    def of(cls, trace: Trace) -> Turn:
        root = trace.root
        turn = cls(trace.request or "")
        turn.trace_id, turn.answer = trace.trace_id, trace.response or ""
        turn._agent_spans, turn._function = {root.span_id}, root.attributes.get(FUNCTION)
        for node in trace.walk():
            turn._observe(node.span)
        if root.state == "IN_PROGRESS":
            turn.finish("error", "The answer was not finished.")
        else:
            turn.finish(_state(root), root.error)
        return turn

    @property
    def steps(self) -> list[Step]:
        """In the order in which they started."""
        with self._changed:
            return list(self._steps.values())

    @property
    def reasoning(self) -> str:
        return "\n\n".join(step.reasoning for step in self.steps if step.reasoning and not step.parent_id)

    def __iter__(self) -> Iterator[Event]:
        seen = 0
        while not seen or self._events[seen - 1].type != "end":
            with self._changed:
                self._changed.wait_for(lambda: len(self._events) > seen)  # noqa: B023
            yield self._events[seen]
            seen += 1

    def wait(self, timeout: float | None = None) -> Turn:
        """Block until the turn has ended or needs an approval."""
        with self._changed:
            self._changed.wait_for(lambda: self.state != "running" or self.approval, timeout)
        return self

    def stop(self) -> None:
        """End the turn and its trace now. The agent's code unwinds when it next yields or awaits."""
        with self._changed:
            if self.state == "running" and self._root and self._root.is_open:
                self._root.outputs = self.answer
                self._root.end(Stopped())
            self.finish("stopped")

    def approve(self, approved: bool = True, approval_id: int | None = None) -> None:
        """Answer the waiting request. With its id, a repeated answer cannot fall on the next request."""
        with self._changed:
            if self.approval is None or approval_id not in (None, self.approval.approval_id):
                raise InputError("No such request is waiting for approval; see `turn.approval`.")
            self._approved, self.approval = approved is True, None
            self._emit(Event("approval"))

    def to_dict(self) -> dict[str, Any]:
        """The turn as it stands, in plain JSON values."""
        with self._changed:
            names = ("question", "answer", "state", "error", "trace_id", "steps", "approval")
            return dict(from_json(to_json({name: getattr(self, name) for name in names})))

    def __repr__(self) -> str:
        return f"Turn({self.question!r}, state={self.state!r}, answer={self.answer!r})"

    # What the running agent calls

    @contextmanager
    def following(self, root: tracing.LiveSpan, function: str | None) -> Iterator[None]:
        with self._running():
            self._root, self.trace_id = root, root.trace_id
            self._agent_spans, self._function = {root.span_id}, function
        try:
            with in_turn(self), tracing.listen(self._observe):
                yield
        except BaseException:
            if root.is_open:
                root.outputs = self.answer or None
            raise

    def write(self, text: str) -> None:
        with self._running():
            if text:
                self.answer += clean_text(text)
                self._emit(Event("text", clean_text(text)))

    def think(self, text: str) -> None:
        with self._running():
            if text and self._steps:
                step = next(reversed(self._steps.values()))
                self._steps[step.step_id] = replace(step, reasoning=step.reasoning + text)
                self._emit(Event("reasoning", text))

    def clear(self) -> None:
        with self._running():
            if self.answer:
                self.answer = ""
                self._emit(Event("clear"))

    def conclude(self, answer: Any, text: str) -> None:
        """Show and record the whole answer, unless the turn was stopped first."""
        with self._running():
            if text != self.answer:
                self.clear()
                self.write(text)
            assert self._root is not None
            self._root.outputs = answer
            self._root.end()
            self.finish("done")

    def ask(self, tool: str, arguments: Any, reason: str | None) -> bool:
        with self._asking, self._running():
            self.approval = Approval(len(self._events), tool, _shown(to_json(arguments)), reason)
            self._emit(Event("approval", approval=self.approval))
            self._changed.wait_for(lambda: self.approval is None)
            return self._approved and self.state == "running"

    def finish(self, state: State, error: str | None = None) -> None:
        with self._changed:
            if self.state == "running":
                for step in self.steps:
                    if step.state == "running":
                        self._set(replace(step, state="stopped"))
                self.state, self.approval = state, None
                self.error = error and privacy.mask_credentials(clean_text(error))
                self._emit(Event("end"))

    @contextmanager
    def _running(self) -> Iterator[None]:
        with self._changed:
            if self.state != "running":
                raise Stopped
            yield

    def _observe(self, span: Span) -> None:
        with self._changed:
            if span.name == self._function and self._agent_spans == {span.parent_id} and not self._steps:
                self._agent_spans.add(span.span_id)
            if self.state != "running" or span.span_id in self._agent_spans:
                return
            step = _step(span, None if span.parent_id in self._agent_spans else span.parent_id)
            before = self._steps.get(span.span_id)
            self._set(replace(step, reasoning=before.reasoning) if before and before.reasoning else step)

    def _set(self, step: Step) -> None:
        self._steps[step.step_id] = step
        self._emit(Event("step", step=step))

    def _emit(self, event: Event) -> None:
        self._events.append(event)
        self._changed.notify_all()


def _state(span: Span) -> State:
    if span.state == "OK":
        return "stopped" if span.attributes.get(_STOPPED) else "done"
    return "error" if span.state == "ERROR" else "running"


def _shown(payload: str | None) -> Any:
    """A payload with credentials masked as in the store, since a chat can be saved with its notebook."""
    return from_json(payload and map_json(payload, privacy.mask_credential_leaf))


def _step(span: Span, parent_id: str | None) -> Step:
    step = Step(
        step_id=span.span_id,
        parent_id=parent_id,
        kind=span.kind,
        name=span.name,
        state=_state(span),
        error=span.error and privacy.mask_credentials(span.error),
        duration_ms=span.duration_ms,
    )
    if span.kind != "llm":
        return replace(step, inputs=_shown(span.inputs_json), outputs=_shown(span.outputs_json))
    said = (as_messages(span.outputs) or [])[-1:]
    return replace(
        step,
        name=span.model or span.name,
        reasoning="".join(message.reasoning or "" for message in said),
        text="".join(message.content for message in said if message.tool_calls),
    )
