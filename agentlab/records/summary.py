"""What a set of spans adds up to. Every total that agentlab shows for a trace comes from here."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from agentlab.records.payload import to_json
from agentlab.records.readable import STEP_KINDS, inner_request, request_text, response_text
from agentlab.records.span import LABELS, Span, State

STAND_IN = "0" * 16
"""The id of the one span of a trace known only in summary, as from a table. Real spans replace it."""

_start_order = attrgetter("start_ns", "span_id")
_labels = attrgetter(*LABELS, "tags_json")
_NO_LABELS = (None,) * (len(LABELS) + 1)


class Summary(msgspec.Struct, gc=False):
    """One row of the trace list."""

    trace_id: str
    request: str | None
    response: str | None
    name: str
    state: State
    start_ns: int
    duration_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    span_count: int
    error_spans: int
    incomplete: bool
    session_id: str | None
    user_id: str | None
    version: str | None
    source: str | None
    run_id: str | None
    run_name: str | None
    tags_json: str | None


def merge(spans: Iterable[Span]) -> list[Span]:
    """One copy of each span of a trace, by start time. A finished copy beats an unfinished one."""
    kept: dict[str, Span] = {}
    for span in spans:
        held = kept.get(span.span_id)
        if held is None or _progress(span) > _progress(held):
            kept[span.span_id] = span
        elif held.state == span.state and _labels(held) != _labels(span):
            kept[span.span_id] = _inheriting(held, span, [held])
    stand_in = kept.pop(STAND_IN, None) if len(kept) > 1 else None
    merged = sorted(kept.values(), key=_start_order)
    if stand_in:
        heir = heads(merged)[0]
        merged[merged.index(heir)] = _inheriting(heir, stand_in, merged)
    return merged


def _progress(span: Span) -> tuple[bool, bool]:
    # Some sources give a running span no state, only no end.
    return span.state != "IN_PROGRESS", span.end_ns is not None


def _inheriting(heir: Span, dropped: Span, family: list[Span]) -> Span:
    """Keep the labels that only a dropped copy has, as when sessions are exported apart from spans."""
    missing = {
        name: value
        for name in (*LABELS, "tags_json")
        if (value := getattr(dropped, name)) and not any(getattr(span, name) for span in family)
    }
    return msgspec.structs.replace(heir, **missing) if missing else heir


def heads(spans: Sequence[Span]) -> list[Span]:
    """The spans that speak for the trace: those with no parent, else those whose parent is missing."""
    roots = [span for span in spans if span.parent_id is None]
    if roots:
        return roots
    ids = {span.span_id for span in spans}
    return [span for span in spans if span.parent_id not in ids] or [spans[0]]


def billed(spans: Sequence[Span]) -> list[Span]:
    """The spans that tokens and cost are summed over: those with usage and no descendant with usage.

    A span with a cost but no tokens, such as a paid tool, counts too, and hides no tokens above it.
    """
    used = [span for span in spans if span.input_tokens or span.output_tokens or span.cost]
    if len(used) < 2:
        return used or [span for span in spans if span.input_tokens == 0 or span.output_tokens == 0]
    parents = {span.span_id: span.parent_id for span in spans}
    with_tokens = [span for span in used if span.input_tokens or span.output_tokens]
    above_tokens = _ancestors(with_tokens, parents)
    counted = [span for span in with_tokens if span.span_id not in above_tokens]
    if len(with_tokens) < len(used):
        above_any = _ancestors(used, parents)
        counted += [s for s in used if not (s.input_tokens or s.output_tokens or s.span_id in above_any)]
    return counted


def _ancestors(spans: list[Span], parents: dict[str, str | None]) -> set[str]:
    found: set[str] = set()
    for span in spans:
        parent = span.parent_id
        while parent is not None and parent not in found and parent != span.span_id:
            found.add(parent)
            parent = parents.get(parent)
    return found


def _has_uncounted_call(spans: Sequence[Span], counted: list[Span]) -> bool:
    """Whether a model answered with no usage, and no span above or below it speaks for it."""
    calls = (span for span in spans if span.kind == "llm" and span.inputs_json and span.state == "OK")
    silent = [s for s in calls if s.input_tokens is None and s.output_tokens is None and s.cost is None]
    if not silent or not counted:
        return False
    parents = {span.span_id: span.parent_id for span in spans}
    above, speaking = _ancestors(counted, parents), {span.span_id for span in counted}
    return any(
        span.span_id not in above and speaking.isdisjoint(_ancestors([span], parents)) for span in silent
    )


def summarise(spans: Sequence[Span]) -> Summary:
    """Summarise the merged spans of one trace."""
    top = heads(spans)
    root = top[0]
    states = [span.state for span in top]
    state: State = "IN_PROGRESS" if "IN_PROGRESS" in states else "ERROR" if "ERROR" in states else "OK"
    ends = [span.end_ns for span in top if span.end_ns is not None]
    counted = billed(spans)
    costs = [span.cost for span in counted if span.cost is not None]
    uncounted = _has_uncounted_call(spans, counted)
    return Summary(
        root.trace_id,
        request_text(_stated(root, "trace.input")) or _request(root, spans),
        response_text(_stated(root, "trace.output")) or _response(top[-1], spans),
        root.name,
        state,
        root.start_ns,
        (max(ends) - root.start_ns) / 1e6 if len(ends) == len(top) else None,
        _total([span.input_tokens for span in counted]),
        _total([span.output_tokens for span in counted]),
        _total([span.cached_tokens for span in counted]),
        # One unpriced or uncounted call makes the total unknown: a partial sum would look like the whole.
        sum(costs) if costs and len(costs) == len(counted) and not uncounted else None,
        len(spans),
        len([span for span in spans if span.state == "ERROR"]),
        uncounted or any(span.dropped for span in spans),
        *_trace_labels(root, spans),
    )


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _stated(root: Span, key: str) -> Any:
    """An input or output that the source gave for the whole trace, apart from its spans."""
    return root.attributes.get(key) if root.attributes_json and key in root.attributes_json else None


def _request(root: Span, spans: Sequence[Span]) -> str | None:
    text = request_text(root.inputs)
    if text is not None:
        return text
    return request_text(inner_request(spans))


def _response(root: Span, spans: Sequence[Span]) -> str | None:
    if root.outputs_json is not None or root.inputs_json is not None or root.state != "OK":
        return response_text(root.outputs)
    latest = sorted(_speakers(spans), key=lambda span: span.end_ns or 0, reverse=True)
    return next(filter(None, (response_text(span.outputs) for span in latest)), None)


def _speakers(spans: Sequence[Span]) -> list[Span]:
    return [span for span in spans if span.kind not in STEP_KINDS]


def _trace_labels(root: Span, spans: Sequence[Span]) -> tuple[Any, ...]:
    own: tuple[Any, ...] = _labels(root)
    others = [found for found in map(_labels, spans) if found != own and found != _NO_LABELS]
    if not others:
        return own
    *columns, _ = zip(own, *others, strict=True)
    tags: dict[str, Any] = {}
    for text in reversed([found[-1] for found in (own, *others) if found[-1]]):
        tags.update(msgspec.json.decode(text))
    firsts = (next((value for value in column if value is not None), None) for column in columns)
    return (*firsts, to_json(tags) if tags else None)
