"""Where the spans of the running code go, and how that follows work into other threads."""

import functools
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opentelemetry import context as otel

from agentlab.privacy import Privacy
from agentlab.records.span import Span
from agentlab.store import Store

Interceptor = Callable[[str, dict[str, Any], Callable[[], Any]], Any]
"""Called as `(tool name, arguments, proceed)` in place of a tool; `proceed()` runs the tool."""

log = logging.getLogger("agentlab")


@dataclass(eq=False, slots=True)
class Scope:
    """What is in force for new spans. `labels` holds keyword arguments of `Span`."""

    sink: Store | list[Span] | None = None
    labels: dict[str, Any] = field(default_factory=dict)
    privacy: Privacy | None = None
    listeners: tuple[Callable[[Span], object], ...] = ()
    interceptors: tuple[Interceptor, ...] = ()
    outer: Scope | None = None
    ended: bool = False

    def started(self, key: object, snapshot: Callable[[], Span]) -> None:
        """Report a span's start; `snapshot` gives it as it stands, unfinished."""
        if self.listeners:
            self._tell(snapshot())
        if isinstance(self.sink, Store):
            privacy = self.privacy
            self.sink.writer.started(key, (lambda: privacy.apply(snapshot())) if privacy else snapshot)

    def finished(self, key: object, span: Span, *, wait: bool = False) -> None:
        kept = self.privacy.apply(span) if self.privacy else span
        if isinstance(self.sink, Store):
            self.sink.writer.finished(key, kept, wait=wait)
        elif self.sink is not None:
            self.sink.append(kept)
        if self.listeners:
            self._tell(span)

    def _tell(self, span: Span) -> None:
        for listener in self.listeners:
            try:
                listener(span)
            except Exception:
                log.exception("A span listener failed.")


class Standing(NamedTuple):
    """A recording made without `with`, or whose `with` has not been entered yet."""

    scope: Scope
    thread: threading.Thread
    since: float


NOWHERE = Scope()
scope_var: ContextVar[Scope | None] = ContextVar("agentlab_scope", default=None)
standing: list[Standing] = []


def current_scope() -> Scope:
    scope = scope_var.get()
    if scope:
        return scope
    thread = threading.current_thread()
    inherited: Scope | None = getattr(thread, "_agentlab_origin", (None,))[0]
    while inherited and inherited.ended:
        inherited = inherited.outer
    if inherited:
        return inherited
    for entry in standing[::-1]:
        # Another worker's `with lab.record(...)` stands here for a moment, and is not ours to use.
        if (
            entry.thread is thread
            or entry.thread is threading.main_thread()
            or time.monotonic() > entry.since + 0.1
        ):
            return entry.scope
    return NOWHERE


def origin_context() -> otel.Context | None:
    """The OpenTelemetry context in which this thread was started, unless its task brought its own."""
    origin = None if scope_var.get() else getattr(threading.current_thread(), "_agentlab_origin", None)
    return origin[1] if origin else None


class Carried:
    """A scope and span context to resume elsewhere. On exit it remembers how they were left."""

    def __init__(self, scope: Scope, context: otel.Context) -> None:
        self._other: tuple[Scope | None, otel.Context] = (scope, context)

    def swap(self, *_: object) -> None:
        # Values are set, not reset by token: a generator may resume in another thread or task.
        scope, context = self._other
        self._other = (scope_var.get(), otel.get_current())
        scope_var.set(scope)
        otel.attach(context)

    __enter__ = __exit__ = swap


def in_context[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Bind a function to the current span and recording, to run on another thread.

    `ThreadPoolExecutor` and new threads need no help. This is for other pools and queues.
    """
    scope, context = current_scope(), otel.get_current()

    @functools.wraps(function)
    def bound(*args: P.args, **kwargs: P.kwargs) -> R:
        with Carried(scope, context):
            return function(*args, **kwargs)

    return bound


@functools.cache
def follow_threads() -> None:
    """Make thread pools and new threads continue the trace of the code that uses them."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    start = threading.Thread.start

    @functools.wraps(submit)
    def submit_in_context[R](
        self: ThreadPoolExecutor, fn: Callable[..., R], /, *args: Any, **kwargs: Any
    ) -> Any:
        if type(self).__name__ == "InterpreterPoolExecutor":  # it pickles its tasks
            return submit(self, fn, *args, **kwargs)
        scope = current_scope()
        carried = Carried(scope, otel.get_current() if scope.sink is not None else otel.Context())

        def task() -> R:
            with carried:
                return fn(*args, **kwargs)

        return submit(self, task)

    @functools.wraps(start)
    def start_in_context(self: threading.Thread) -> None:
        if scope := scope_var.get():
            self._agentlab_origin = (scope, otel.get_current())  # type: ignore[attr-defined]
        start(self)

    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign, assignment]
    threading.Thread.start = start_in_context  # type: ignore[method-assign]
