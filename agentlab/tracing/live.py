"""A span while it is open.

The OpenTelemetry SDK gives it its ids and its place in the context, so spans of instrumented
frameworks nest with ours. Payloads are kept beside the SDK's span, which would limit and copy them.
"""

import os
import random
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from time import time_ns
from types import TracebackType
from typing import Any, Protocol, Self

from msgspec.structs import replace
from opentelemetry import context as otel
from opentelemetry.trace import StatusCode, set_span_in_context
lazy from opentelemetry.sdk.resources import Resource
lazy from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
lazy from opentelemetry.sdk.trace.id_generator import IdGenerator

from agentlab.errors import InputError
from agentlab.records.payload import clean_text, from_json, to_json
from agentlab.records.span import Span
from agentlab.tracing.scope import Scope, current_scope, log, origin_context

_KEY = otel.create_key("agentlab-span")
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")

# The SDK draws ids from the global generator, which would shift a seeded program's numbers
# and give every run of it the same ids.
_random = random.Random()
_forks = 0


class Bridge(Protocol):
    """Joins our spans to those of a framework that keeps its own idea of the current span."""

    def parent(self, context: otel.Context, scope: Scope) -> otel.Context: ...

    def finished(self, span: Span) -> None: ...


bridges: list[Bridge] = []


class LiveSpan:
    """A span being recorded. Outside any recording it accepts everything and keeps nothing."""

    __slots__ = (
        "_attributes",
        "_events",
        "_forks",
        "_outer",
        "_record",
        "_sdk",
        "context",
        "parent",
        "scope",
    )

    def __init__(
        self,
        scope: Scope,
        name: str,
        kind: str,
        inputs: Any = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.scope = scope
        self._attributes: dict[str, Any] = {}
        self._events: list[dict[str, Any]] = []
        self._forks = _forks
        self._outer = self.context = otel.get_current()
        self.parent: LiveSpan | None = None
        self._record: Span | None = None
        if scope.sink is None:
            return
        context = self._outer or _open_origin() or self._outer
        for bridge in bridges:
            context = bridge.parent(context, scope)
        self.parent = context.get(_KEY)  # type: ignore[assignment]
        self._sdk: Any = _tracer().start_span(name, context)
        ids, parent = self._sdk.context, self._sdk.parent
        self.context = set_span_in_context(self._sdk, otel.set_value(_KEY, self, context))
        self._record = Span(
            trace_id=ids.trace_id.to_bytes(16).hex(),
            span_id=ids.span_id.to_bytes(8).hex(),
            parent_id=parent.span_id.to_bytes(8).hex() if parent else None,
            name=name,
            kind=kind,
            state="IN_PROGRESS",
            start_ns=self._sdk.start_time,
            inputs_json=None if inputs is None else to_json(inputs),
            **scope.labels,
        )
        if attributes:
            self.set_attributes(attributes)
        scope.started(self, self._snapshot)

    @property
    def trace_id(self) -> str | None:
        return self._record.trace_id if self._record else None

    @property
    def span_id(self) -> str | None:
        return self._record.span_id if self._record else None

    @property
    def is_open(self) -> bool:
        return self._record is not None and self._record.end_ns is None

    @property
    def inputs(self) -> Any:
        """Assigning takes a copy of the value as it is then."""
        return self._record.inputs if self._record else None

    @inputs.setter
    def inputs(self, value: Any) -> None:
        if self._record:
            self._record.inputs_json = None if value is None else to_json(value)

    @property
    def outputs(self) -> Any:
        """Assigning takes a copy of the value as it is then."""
        return self._record.outputs if self._record else None

    @outputs.setter
    def outputs(self, value: Any) -> None:
        if self._record:
            self._record.outputs_json = None if value is None else to_json(value)

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if self._record:
            self._attributes.update(from_json(to_json(dict(attributes))))

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None) -> None:
        if self._record:
            copied = from_json(to_json(attributes or {}))
            self._events.append({"name": str(name), "time_ns": time_ns(), "attributes": copied})

    def set_usage(
        self,
        *,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost: float | None = None,
    ) -> None:
        """Record a model call's usage. `input_tokens` includes the cached ones; `cost` is in US dollars."""
        if not self._record:
            return
        if model is not None:
            self._record.model = str(model)
        given = (input_tokens, output_tokens, cached_tokens, cache_write_tokens, cost)
        for field, value in zip((*_COUNTS, "cost"), given, strict=True):
            if value is not None:
                try:
                    number = float(value)
                    if not 0 <= number < 2**40:
                        raise ValueError
                    setattr(self._record, field, number if field == "cost" else int(number))
                except TypeError, ValueError, OverflowError:
                    log.warning("agentlab ignored %s=%r, which is not an amount.", field, value)

    def set_error(self, message: str) -> None:
        """Mark the span as failed without raising."""
        if self._record:
            self._record.error = str(message)

    def end(self, error: BaseException | None = None) -> None:
        """Finish the span; only the first call counts."""
        record = self._record
        if record is None or record.end_ns is not None:
            return
        if isinstance(error, GeneratorExit):
            self._attributes["agentlab.stopped"] = True
        elif error is not None:
            self._note_exception(error)
        sdk = self._sdk
        record.end_ns = max(time_ns(), record.start_ns)
        if sdk._attributes._dict or sdk._events._dq or sdk.status.status_code is StatusCode.ERROR:
            self._adopt(sdk)
        sdk.end(record.end_ns)
        if self._attributes:
            record.attributes_json = to_json(self._attributes)
        if self._events:
            record.events_json = to_json(self._events)
        record.state = "OK" if record.error is None else "ERROR"
        for bridge in bridges:
            bridge.finished(record)
        self.context = self._outer  # it holds this span, and a cycle would be left for the collector
        # A worker process may be ended without notice as soon as its task returns.
        outermost = self.parent is None or self.parent._forks != _forks
        self.scope.finished(self, record, wait=outermost and _is_worker_process())

    def _note_exception(self, error: BaseException) -> None:
        kind = type(error).__name__
        try:
            message, stack = clean_text(str(error)), "".join(traceback.format_exception(error))
        except Exception:  # a broken __str__, or no stack left to format with
            message = stack = ""
        self.set_error(f"{kind}: {message}" if message else kind)
        self.add_event(
            "exception", {"exception.type": kind, "exception.message": message, "exception.stacktrace": stack}
        )

    def _adopt(self, sdk: Any) -> None:
        """Keep what other code set on this span through the OpenTelemetry API."""
        self._attributes = {**sdk.attributes, **self._attributes}
        self._events += [
            {"name": event.name, "time_ns": event.timestamp, "attributes": dict(event.attributes or {})}
            for event in sdk.events
        ]
        if sdk.status.status_code is StatusCode.ERROR and self._record and self._record.error is None:
            self.set_error(sdk.status.description or "error")

    def _snapshot(self) -> Span:
        assert self._record
        attributes = to_json(self._attributes.copy()) if self._attributes else None
        return replace(self._record, state="IN_PROGRESS", end_ns=None, attributes_json=attributes)

    def __enter__(self) -> Self:
        if self._record:
            otel.attach(self.context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, stack: TracebackType | None) -> None:
        if self._record:
            self.leave()
            self.end(error)

    def leave(self) -> None:
        """Stop being the current span, without ending."""
        # An abandoned generator may leave its block much later, in the middle of another span.
        inner: Any = otel.get_value(_KEY)
        while inner is not None and inner is not self:
            inner = inner.parent
        if inner is self:
            otel.attach(self._outer)

    def __repr__(self) -> str:
        return f"LiveSpan({self._record.name!r})" if self._record else "LiveSpan(not recording)"


def span(
    name: str, *, kind: str = "chain", inputs: Any = None, attributes: Mapping[str, Any] | None = None
) -> LiveSpan:
    """Trace a block: `with al.span("plan") as span`. Set `span.outputs` to keep its result."""
    scope, kind = current_scope(), str(kind).lower()
    if scope.interceptors and kind == "tool":
        raise InputError(
            f"The tool {name!r} is a `with al.span(...)` block, which a replay or an injected fault cannot "
            'stand in for. Make it a function with `@al.trace(kind="tool")`.'
        )
    return LiveSpan(scope, str(name), kind, inputs, attributes)


def open_span() -> LiveSpan | None:
    live: Any = otel.get_value(_KEY, otel.get_current() or _open_origin())
    return live if live is not None and live.is_open else None


def current_span() -> LiveSpan:
    """The innermost open span, or one that keeps nothing."""
    return open_span() or LiveSpan(Scope(), "", "")


def _open_origin() -> otel.Context | None:
    # A thread that outlives the span that started it is a worker, and its later tasks are not that span's.
    context = origin_context()
    live: Any = context.get(_KEY) if context else None
    return context if live is not None and live.is_open else None


def _is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing.process")
    return _forks > 0 or bool(multiprocessing and multiprocessing.parent_process())


@cache
def _tracer() -> Any:
    class Ids(IdGenerator):
        def generate_span_id(self) -> int:
            return _random.getrandbits(64) or 1

        def generate_trace_id(self) -> int:
            return _random.getrandbits(128) or 1

    unlimited = SpanLimits.UNSET
    provider = TracerProvider(
        sampler=sampling.ALWAYS_ON,
        resource=Resource.get_empty(),
        shutdown_on_exit=False,
        id_generator=Ids(),
        span_limits=SpanLimits(
            max_span_attributes=unlimited, max_events=unlimited, max_attribute_length=unlimited
        ),
    )
    # OTEL_SDK_DISABLED is often set to silence a framework's telemetry; this recording was asked for.
    provider._disabled = False
    return provider.get_tracer("agentlab")


def _after_fork() -> None:
    global _forks
    _forks += 1
    _random.seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
