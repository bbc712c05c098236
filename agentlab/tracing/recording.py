"""Starting and ending recordings, and the blocks that change what is in force."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from opentelemetry import context as otel

from agentlab.errors import InputError
from agentlab.pricing import cost_of
from agentlab.privacy import Privacy
from agentlab.records.payload import clean_text, from_json, to_json
from agentlab.records.span import Span
from agentlab.store import Store
from agentlab.tracing import openai_client
from agentlab.tracing.live import open_span
from agentlab.tracing.scope import (
    Carried,
    Interceptor,
    Scope,
    Standing,
    current_scope,
    follow_threads,
    scope_var,
    standing,
)


class Recording:
    """What `lab.record` returns. It is in force from the call on, or only inside its `with` block."""

    def __init__(self, store: Store, labels: dict[str, Any], privacy: Privacy | None) -> None:
        self._store, self._labels, self._privacy = store, labels, privacy
        self._blocks: list[AbstractContextManager[None]] = []
        scope = Scope(store, {"source": _entry_point(), **labels}, privacy)
        self._standing = Standing(scope, threading.current_thread(), time.monotonic())
        standing.append(self._standing)

    def stop(self) -> None:
        """End a recording that was started without `with`, and those that it replaced."""
        stop_recording(self._store)

    def __enter__(self) -> Self:
        with suppress(ValueError):
            standing.remove(self._standing)
        outer = current_scope()
        # In an evaluation the runner collects the spans, even of an agent that records by itself.
        sink = outer.sink if isinstance(outer.sink, list) else self._store
        labels = _joined(outer.labels, self._labels)
        self._blocks.append(_within(sink=sink, labels=labels, privacy=self._privacy or outer.privacy))
        self._blocks[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().__exit__(None, None, None)

    def __repr__(self) -> str:
        return f"Recording(into={self._store.path.name!r})"


def record(store: Store, *, privacy: Privacy | None = None, **labels: Any) -> Recording:
    store.check_writable()
    _instrument()
    return Recording(store, _span_fields(labels), privacy)


def stop_recording(store: Store) -> None:
    for entry in standing[:]:
        if entry.scope.sink is store:
            with suppress(ValueError):
                standing.remove(entry)


def into(store: Store, **labels: Any) -> AbstractContextManager[None]:
    """Record into a store, unless a capture or an open span has already decided where."""
    _instrument()
    outer = current_scope()
    decided = isinstance(outer.sink, list) or (outer.sink is not None and open_span() is not None)
    if not decided:
        store.check_writable()
    return _within(sink=outer.sink if decided else store, labels=_joined(outer.labels, _span_fields(labels)))


@contextmanager
def capture(**labels: Any) -> Iterator[list[Span]]:
    """Collect finished spans in a list, as new traces, with only these labels."""
    _instrument()
    spans: list[Span] = []
    try:
        with (
            Carried(current_scope(), otel.Context()),
            _within(sink=spans, labels=_joined({}, _span_fields(labels))),
        ):
            yield spans
    finally:
        for span in spans[:]:
            if span.cost is None:
                span.cost = cost_of(span, {})


def untraced() -> AbstractContextManager[None]:
    """Record nothing inside the block."""
    return _within(sink=None, listeners=(), interceptors=())


def listen(listener: Callable[[Span], object]) -> AbstractContextManager[None]:
    """Pass each recorded span to `listener` when it starts, as `IN_PROGRESS`, and when it ends."""
    return _within(listeners=(*current_scope().listeners, listener))


def intercept_tools(interceptor: Interceptor) -> AbstractContextManager[None]:
    """Call `interceptor(name, arguments, proceed)` in place of each traced tool and retriever.

    It runs inside the tool's span. The innermost block's interceptor is asked first. For an async
    tool `proceed()` returns an awaitable, and for a generator the generator.
    """
    return _within(interceptors=(*current_scope().interceptors, interceptor))


def labels() -> dict[str, Any]:
    """The labels in force, as `into` takes them."""
    fields = dict(current_scope().labels)
    tags = from_json(fields.pop("tags_json", None))
    return fields | {"tags": tags} if tags else fields


@contextmanager
def _within(**changes: Any) -> Iterator[None]:
    before = scope_var.get()
    scope = replace(current_scope(), **changes, outer=before, ended=False)
    scope_var.set(scope)
    try:
        yield
    finally:
        scope.ended = True
        # An abandoned generator may leave its block much later, in the middle of other work.
        inner = scope_var.get()
        while inner and inner is not scope:
            inner = inner.outer
        if inner:
            scope_var.set(before)


@cache
def _instrument() -> None:
    follow_threads()
    openai_client.instrument_when_imported()


def _span_fields(labels: Mapping[str, Any]) -> dict[str, Any]:
    fields = {
        name: clean_text(str(value)) for name, value in labels.items() if value is not None and name != "tags"
    }
    if tags := labels.get("tags"):
        if not isinstance(tags, Mapping):
            raise InputError(f"`tags` is {tags!r:.80}; give a mapping such as {{'env': 'dev'}}.")
        kept = {
            k: v for k, v in tags.items() if v is not None and not (isinstance(v, float) and math.isnan(v))
        }
        fields["tags_json"] = to_json(kept)
    return fields


def _joined(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    joined = {"source": _entry_point(), **outer, **inner}
    if "tags_json" in outer and "tags_json" in inner:
        joined["tags_json"] = to_json(from_json(outer["tags_json"]) | from_json(inner["tags_json"]))
    return joined


@cache
def _entry_point() -> str:
    program = str(sys.argv[0]) if sys.argv else ""
    if "ipykernel" in program:
        return clean_text(Path(os.environ.get("JPY_SESSION_NAME", "notebook")).name)
    script = Path(program if program not in ("", "-", "-c") else "python")
    return clean_text(script.parent.name if script.name == "__main__.py" else script.name)
