"""Recording the spans of an application's own OpenTelemetry provider, in one tree with ours."""

import sys
import threading
import traceback
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider

from agentlab.errors import InputError
from agentlab.formats import otlp
from agentlab.formats.batch import Batch
from agentlab.formats.conventions import interpret
from agentlab.records.payload import to_json
from agentlab.records.span import Span
from agentlab.tracing import live
from agentlab.tracing.scope import Scope, current_scope, log, scope_var

_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "cost")
_FRAMES = 25
_CLOCK_SLACK = 1_000_000  # frameworks round their times


@dataclass(slots=True)
class _OpenTrace:
    """`calls` holds our own model spans that no span of the application has been matched to yet."""

    spans: dict[int, Scope] = field(default_factory=dict)
    calls: list[Span] = field(default_factory=list)


_attached: weakref.WeakSet[Any] = weakref.WeakSet()


class _Bridge(SpanProcessor):
    """Sends each of the application's spans wherever recording pointed when it started."""

    def __init__(self) -> None:
        self._traces: dict[int, _OpenTrace] = {}
        self._lock = threading.RLock()

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        ids = span.get_span_context()
        scope = current_scope()
        with self._lock:
            trace = self._traces.get(ids.trace_id)
            # A framework's callback may run on a thread of its own, outside the block that records.
            if trace and span.parent and scope_var.get() is None:
                scope = trace.spans.get(span.parent.span_id, scope)
            if scope.sink is None:
                return
            self._traces.setdefault(ids.trace_id, _OpenTrace()).spans[ids.span_id] = scope
        scope.started((ids.trace_id, ids.span_id), lambda: _outline(span, scope))

    def on_end(self, span: ReadableSpan) -> None:
        ids: Any = span.context
        with self._lock:
            trace = self._traces.get(ids.trace_id)
            scope = trace.spans.pop(ids.span_id, None) if trace else None
            if trace is None or scope is None:
                return
            if not trace.spans:
                del self._traces[ids.trace_id]
        try:
            record = _finished(span, scope)
        except Exception:  # whatever its attributes hold, the application must carry on
            log.warning("agentlab kept the span %r without its attributes.", span.name, exc_info=True)
            record = _ended(span, scope)
            record.dropped += 1
        with self._lock:
            _count_once(record, trace.calls)
        scope.finished((ids.trace_id, ids.span_id), record)

    def parent(self, context: Context, scope: Scope) -> Context:
        """The context for a span of ours that starts now."""
        span = _langchain_span() if self._traces else None
        if span is None or getattr(api.get_current_span(context), "start_time", 0) > span.start_time:
            return context
        trace = self._traces.get(span.context.trace_id)
        its_scope = trace.spans.get(span.context.span_id) if trace else None
        return (
            api.set_span_in_context(span, context) if its_scope and its_scope.sink is scope.sink else context
        )

    def finished(self, span: Span) -> None:
        """Note a span of ours."""
        if span.input_tokens or span.output_tokens:
            with self._lock:
                if trace := self._traces.get(int(span.trace_id, 16)):
                    trace.calls.append(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # anything else stops the provider before it flushes the application's exporters


_bridge = _Bridge()


def attach(provider: Any = None) -> None:
    """Listen to a provider, by default the global one. Its own processors and exporters stay."""
    if provider is None:
        if isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
            unlimited = SpanLimits(max_span_attributes=SpanLimits.UNSET, max_events=SpanLimits.UNSET)
            api.set_tracer_provider(TracerProvider(span_limits=unlimited))
        provider = api.get_tracer_provider()
    if not hasattr(provider, "add_span_processor"):
        raise InputError(
            f"The provider is {provider!r:.80}; give an `opentelemetry.sdk.trace.TracerProvider`."
        )
    if provider not in _attached:
        _attached.add(provider)
        provider.add_span_processor(_bridge)
    if _bridge not in live.bridges:
        live.bridges.append(_bridge)


def _langchain_span() -> Any:
    """The span of the LangChain step that is running. It works by callbacks, and makes none current."""
    instrumentation = sys.modules.get("openinference.instrumentation.langchain")
    if instrumentation is None:
        return None
    try:
        # A model's run, unlike a node's or a tool's, is in no context variable: only on the stack.
        for frame, _ in islice(traceback.walk_stack(sys._getframe()), _FRAMES):
            is_model = frame.f_globals.get("__name__", "").startswith("langchain_core.language_models")
            if is_model and (run := frame.f_locals.get("run_manager")):
                return instrumentation.LangChainInstrumentor().get_span(run.run_id)
        return instrumentation.get_current_span()
    except Exception:  # another version of either library must not break the application
        log.debug("Could not find LangChain's current span.", exc_info=True)
        return None


def _outline(span: Any, scope: Scope) -> Span:
    return Span(
        trace_id=f"{span.context.trace_id:032x}",
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=str(span.name),
        state="IN_PROGRESS",
        start_ns=span.start_time,
        **scope.labels,
    )


def _ended(span: Any, scope: Scope) -> Span:
    record = _outline(span, scope)
    record.state, record.end_ns = "OK", span.end_time
    record.dropped = span.dropped_attributes + span.dropped_events
    if span.status.status_code is api.StatusCode.ERROR:
        record.state, record.error = "ERROR", span.status.description
    return record


def _finished(span: Any, scope: Scope) -> Span:
    record = _ended(span, scope)
    events = [
        {"name": event.name, "time_ns": event.timestamp, "attributes": _plain(event.attributes)}
        for event in span.events
    ]
    if span.parent is None:
        otlp.interpret_entry(
            record, _plain(span.attributes), events, _plain(span.resource.attributes), Batch()
        )
    else:
        interpret(record, _plain(span.attributes), events, Batch())
    return record


def _plain(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: list(v) if isinstance(v, tuple) else v for key, v in (attributes or {}).items()}


def _count_once(span: Span, calls: list[Span]) -> None:
    """Take the usage off a span that reports a call which a span of ours, beside it, has counted."""
    for call in calls:
        same = (call.input_tokens, call.output_tokens or 0) == (span.input_tokens, span.output_tokens or 0)
        if same and span.start_ns - _CLOCK_SLACK <= call.start_ns:
            calls.remove(call)
            if call.parent_id != span.span_id:
                span.attributes_json = to_json({**span.attributes, "agentlab.counted_in": call.span_id})
                for name in _USAGE:
                    setattr(span, name, None)
            return
