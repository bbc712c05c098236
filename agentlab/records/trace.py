"""A whole trace: its spans as a tree, and what they add up to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from agentlab.errors import InputError, NotFoundError
from agentlab.records.assessment import Assessment
from agentlab.records.payload import from_json
from agentlab.records.span import Span, utc
from agentlab.records.summary import heads, merge, summarise
lazy from agentlab.store import Store
lazy from agentlab.widgets import Explorer


class Node(NamedTuple):
    """A span's place in the tree. `detached` marks one whose parent is not in the trace."""

    span: Span
    depth: int
    detached: bool


class Trace:
    """The spans of one request, in order of their start. In a notebook it shows as the explorer.

    Attributes:
        store: The store it was read from; None for a trace that is not stored.
        incomplete: Whether the source dropped attributes, events or payloads, or some calls' usage.
    """

    def __init__(self, spans: Iterable[Span], store: Store | None = None) -> None:
        self.spans = merge(spans)
        if not self.spans:
            raise InputError("A trace needs at least one span.")
        self.store = store
        self.root = heads(self.spans)[0]
        summary = summarise(self.spans)
        self.trace_id = summary.trace_id
        self.name = summary.name
        self.state = summary.state
        self.request = summary.request
        self.response = summary.response
        self.request_time = utc(summary.start_ns)
        self.duration_ms = summary.duration_ms
        self.input_tokens = summary.input_tokens
        self.output_tokens = summary.output_tokens
        self.cached_tokens = summary.cached_tokens
        self.cost = summary.cost
        self.incomplete = summary.incomplete
        self.session_id = summary.session_id
        self.user_id = summary.user_id
        self.version = summary.version
        self.source = summary.source
        self.run_id = summary.run_id
        self.run_name = summary.run_name
        self.tags: dict[str, Any] = from_json(summary.tags_json) or {}

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def assessments(self) -> list[Assessment]:
        """The current assessments of the trace and its spans, oldest first, read afresh."""
        return self.store.assessments.of_trace(self.trace_id) if self.store else []

    def span(self, span_id: str) -> Span:
        if span_id not in self._by_id:
            raise NotFoundError(f"Trace {self.trace_id} has no span {span_id!r}; see `trace.spans`.")
        return self._by_id[span_id]

    def find(self, *, kind: str | None = None, name: str | None = None) -> list[Span]:
        """The spans of a kind, a name or both."""
        return [span for span in self.spans if kind in (None, span.kind) and name in (None, span.name)]

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.span_id, [])

    def walk(self) -> Iterator[Node]:
        """Every span once, each parent before its children, at any depth."""
        seen: set[str] = set()
        orphans = [span for span in self.spans if span.parent_id not in self._by_id]
        # Spans whose parents form a cycle are reached only by the last pass.
        for top in (self.root, *orphans, *self.spans):
            stack = [Node(top, 0, top.parent_id is not None)]
            while stack:
                node = stack.pop()
                if node.span.span_id not in seen:
                    seen.add(node.span.span_id)
                    yield node
                    stack += [Node(child, node.depth + 1, False) for child in self.children(node.span)[::-1]]

    @cached_property
    def _by_id(self) -> dict[str, Span]:
        return {span.span_id: span for span in self.spans}

    @cached_property
    def _children(self) -> dict[str | None, list[Span]]:
        children = defaultdict(list)
        for span in self.spans:
            children[span.parent_id].append(span)
        return children

    def __repr__(self) -> str:
        return f"Trace({self.trace_id!r}, name={self.name!r}, state={self.state!r}, spans={len(self.spans)})"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return Explorer(self)._repr_mimebundle_(**options)
