"""A trace's span tree as the explorer needs it: flat columns, the slowest path, and keyword search."""

from collections.abc import Iterator
from typing import Any

from agentlab.records.payload import from_json, to_text
from agentlab.records.span import PAYLOADS, Span
from agentlab.records.trace import Trace
from agentlab.widgets.base.values import MEDIA, decoded

_FEW = 20


def columns(trace: Trace) -> dict[str, list[Any]]:
    """Every span without its payloads, each parent before its children. Times are in ms from the start."""
    nodes = list(trace.walk())
    spans = [node.span for node in nodes]
    origin = trace.spans[0].start_ns
    slowest = {span.span_id for span in slowest_path(trace)}
    return {
        "id": [span.span_id for span in spans],
        "name": [span.name[:200] for span in spans],
        "kind": [span.kind for span in spans],
        "depth": [node.depth for node in nodes],
        "start": [round((span.start_ns - origin) / 1e6, 3) for span in spans],
        "duration": [span.duration_ms for span in spans],
        # These list positions.
        "failed": [at for at, span in enumerate(spans) if span.state == "ERROR"],
        "running": [at for at, span in enumerate(spans) if span.state == "IN_PROGRESS"],
        "detached": [at for at, node in enumerate(nodes) if node.detached],
        "slowest": [at for at, span in enumerate(spans) if span.span_id in slowest],
        "plumbing": [at for at, span in enumerate(spans) if _is_plumbing(trace, span)],
    }


def _is_plumbing(trace: Trace, span: Span) -> bool:
    """Whether the call chain passes over a span: a mere wrapper, or one of a framework's many empty spans."""
    if span.kind != "chain" or span.state != "OK":
        return False
    if len(trace.spans) > _FEW and span.inputs_json is None and span.outputs_json is None:
        return True
    return bool(trace.children(span)) and trace.children(trace.root) == [span]


def slowest_path(trace: Trace) -> list[Span]:
    """From the longest top span down, the child that took longest at each level. Empty without times."""
    path = []
    ids = {span.span_id for span in trace.spans}
    level = [span for span in trace.spans if span.parent_id not in ids]
    while level and (longest := max(level, key=lambda span: span.duration_ms or 0)).duration_ms:
        path.append(longest)
        level = trace.children(longest)
    return path


def searchable(trace: Trace) -> dict[str, str]:
    """All the text in each span, decoded and in lower case, by span id."""
    return {span.span_id: "\0".join(_texts(span)).lower() for span in trace.spans}


def _texts(span: Span) -> Iterator[str]:
    yield from filter(None, (span.name, span.kind, span.span_id, span.model, span.error))
    stack = [from_json(getattr(span, payload)) for payload in PAYLOADS]
    while stack:
        value = stack.pop()
        inner = decoded(value)
        if isinstance(value, str):
            yield MEDIA.sub("", value)
        if isinstance(inner, dict):
            yield from inner
            stack += inner.values()
        elif isinstance(inner, list):
            stack += inner
        elif not (value is None or isinstance(value, str)):
            yield to_text(value)
