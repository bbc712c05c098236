"""The kernel's side of `view.js`, for every widget that can open a trace."""

from functools import lru_cache
from typing import Any, Literal

from agentlab.records.messages import Message, as_messages
from agentlab.records.readable import earlier_turns
from agentlab.records.trace import Trace
from agentlab.store import Store
from agentlab.widgets.assessments.editing import Assessing
from agentlab.widgets.base import Language
from agentlab.widgets.explorer import payloads, tree
from agentlab.widgets.explorer.records import record_cards
lazy from agentlab.operations.cards import CAUSE_LABELS
lazy from agentlab.operations.rejections import reject, withdraw

_RETRIEVALS = 10
_CARDS = 30  # in one reply


class Browsing(Assessing):
    """A widget whose script may call `openTrace`."""

    def __init__(
        self, store: Store | None, *, author: str | None = None, language: Language | None = None
    ) -> None:
        self._open: Trace | None = None
        self._searchable = lru_cache(maxsize=1)(tree.searchable)
        self._cards = lru_cache(maxsize=1)(record_cards)
        super().__init__(store, author=author, language=language)

    def _trace(self, trace_id: str) -> Trace:
        if self._open is None or self._open.trace_id != trace_id:
            self._open = self._store.get_trace(trace_id)
        return self._open

    def _exchange(self, trace: Trace) -> dict[str, Any]:
        """What was asked and answered."""
        show, inputs = self._values.show, trace.root.inputs
        context, later = _context(trace), _later_turns(trace)
        retrievals = [span for span in trace.find(kind="retriever") if span.outputs_json][:_RETRIEVALS]
        has_more = isinstance(inputs, dict | list) and (len(inputs) > 1 or trace.request is None)
        return {
            "id": trace.trace_id,
            "name": trace.name,
            "state": trace.state,
            "error": trace.root.error,
            "request": None if trace.request is None else show(trace.request),
            "response": None if trace.response is None else show(trace.response),
            "context": payloads.chat(context, self._values) if context else None,
            "later": payloads.chat(later, self._values) if later else None,
            "retrieved": [{"name": span.name, "value": show(span.outputs)} for span in retrievals],
            "inputs": show(inputs) if has_more else None,
        }

    def _explored(self, trace: Trace) -> dict[str, Any]:
        self._open = trace
        return {
            **self._exchange(trace),
            **{name: getattr(trace, name) for name in ("tokens", "cost", "version", "incomplete", "tags")},
            "inputTokens": trace.input_tokens,
            "outputTokens": trace.output_tokens,
            "duration": trace.duration_ms,
            "started": trace.request_time,
            "session": trace.session_id,
            "user": trace.user_id,
            "run": trace.run_name,
            "stored": self._lab_store is not None,
            "spans": tree.columns(trace),
            "records": self._on_records(trace.trace_id, 0),
            "assessments": self._on_assessments(trace.trace_id),
        }

    def _on_open_trace(self, trace_id: str) -> dict[str, Any]:
        return self._explored(self._store.get_trace(trace_id))

    def _on_span(self, trace_id: str, span_id: str) -> dict[str, Any]:
        trace = self._trace(trace_id)
        record = next((card for card in self._cards(trace) if card.span_id == span_id), None)
        return payloads.span_details(trace.span(span_id), self._values) | {"record": record}

    def _on_messages(
        self, trace_id: str, span_id: str | None, part: Literal["inputs", "outputs"], end: int
    ) -> dict[str, Any]:
        trace = self._trace(trace_id)
        around = _context if part == "inputs" else _later_turns
        messages = as_messages(getattr(trace.span(span_id), part)) if span_id else around(trace)
        return payloads.chat(messages or [], self._values, end)

    def _on_search_spans(self, trace_id: str, keyword: str) -> list[str]:
        keyword = keyword.lower()
        return [
            span_id for span_id, text in self._searchable(self._trace(trace_id)).items() if keyword in text
        ]

    def _on_records(self, trace_id: str, start: int) -> dict[str, Any]:
        cards = self._cards(self._trace(trace_id))
        return {"cards": cards[start : start + _CARDS], "left": max(0, len(cards) - start - _CARDS)}

    def _on_rejection_choices(self, trace_id: str) -> dict[str, Any]:
        tickets = [card for card in self._cards(self._trace(trace_id)) if card.kind == "task"]
        return {"causes": CAUSE_LABELS, "tasks": [(card.task_id, card.title) for card in tickets]}

    def _on_reject(self, trace_id: str, reason: str, **details: Any) -> None:
        reject(self._store, trace_id, reason, author=self.author, **details)

    def _on_withdraw(self, trace_id: str, task_id: str | None) -> None:
        withdraw(self._store, trace_id, task_id=task_id)


def _context(trace: Trace) -> list[Message]:
    """The instructions that the first model call had, and the turns before the request."""
    prompts = (as_messages(span.inputs) for span in (trace.root, *trace.find(kind="llm")[:1]))
    system = [message for prompt in prompts for message in prompt or [] if message.role == "system"]
    return system[:1] + earlier_turns(trace.root.inputs)


def _later_turns(trace: Trace) -> list[Message]:
    """In a logged conversation, what both sides said after the request, if the user spoke again."""
    outputs = trace.root.outputs
    logged = as_messages(outputs.get("conversation")) if isinstance(outputs, dict) else None
    spoken = [Message(m.role, m.content) for m in logged or () if m.role != "tool" and m.content]
    return spoken if any(message.role == "user" for message in spoken) else []
