"""Reading Phoenix's spans and annotations, as rows of its frames or as its JSON."""

from typing import Any

from agentlab.errors import InputError
from agentlab.formats.batch import Batch
from agentlab.formats.conventions import interpret
from agentlab.formats.flattened import regroup
from agentlab.formats.values import (
    hex_id,
    label,
    mapping,
    nanoseconds,
    sequence,
    stable_id,
    typed_cell,
    verdict,
)
from agentlab.records.messages import first
from agentlab.records.span import Span

_SOURCES = {"HUMAN": "human", "LLM": "judge"}
_WHOLE = ("metadata", "tool.parameters", "input.value", "output.value")


def is_span(row: dict[str, Any]) -> bool:
    return "start_time" in row and ("context.span_id" in row or "span_id" in mapping(row.get("context")))


def is_annotation(row: dict[str, Any]) -> bool:
    return "annotator_kind" in row


def read_span(row: dict[str, Any], batch: Batch) -> None:
    """Also reads what OpenTelemetry's console exporter prints, which differs only in its status."""
    context = mapping(row.get("context"))
    start, end = nanoseconds(row["start_time"]), nanoseconds(row.get("end_time"))
    if start is None:
        raise InputError("`start_time` is empty")
    span = Span(
        trace_id=hex_id(context.get("trace_id") or row["context.trace_id"]),
        span_id=hex_id(context.get("span_id") or row["context.span_id"]),
        parent_id=hex_id(row.get("parent_id") or "") or None,
        name=label(row.get("name")) or "",
        state="IN_PROGRESS" if end is None else "OK",
        start_ns=start,
        end_ns=end,
    )
    status = mapping(row.get("status"))
    if (row.get("status_code") or status.get("status_code")) == "ERROR":
        span.state, span.error = "ERROR", label(row.get("status_message") or status.get("description"))
    attributes = {"openinference.span.kind": row["span_kind"]} if row.get("span_kind") else {}
    _flatten(mapping(row.get("attributes")), "", attributes)
    columns = {key.removeprefix("attributes."): v for key, v in row.items() if key.startswith("attributes.")}
    _flatten(columns, "", attributes)
    for name in _WHOLE:  # its REST API flattens even these
        regroup(attributes, name)
    events = [
        {
            "name": str(event["name"]),
            "time_ns": nanoseconds(event.get("timestamp")),
            "attributes": {k: v for k, v in mapping(event.get("attributes")).items() if v is not None},
        }
        for event in sequence(row.get("events"))
    ]
    interpret(span, attributes, events, batch)
    batch.spans.append(span)


def _flatten(tree: dict[Any, Any], prefix: str, flat: dict[str, Any]) -> None:
    """Phoenix nests what OpenInference sent as dotted keys, and a frame fills the gaps with nulls."""
    for name, value in tree.items():
        if value is None:
            continue
        key = f"{prefix}{name}"
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict) and key not in _WHOLE:
            _flatten(value, f"{key}.", flat)
        elif isinstance(value, list) and value and isinstance(value[0], dict) and key not in _WHOLE:
            _flatten(dict(enumerate(value)), f"{key}.", flat)
        else:
            flat[key] = value


def read_annotation(row: dict[str, Any], batch: Batch) -> None:
    result = mapping(row.get("result")) or {key.removeprefix("result."): value for key, value in row.items()}
    name = first(row, "annotation_name", "name") or row["annotation_name"]
    target = first(row, "span_id", "context.span_id", "trace_id")
    if not target:
        raise InputError(f"the annotation {name!r} is on a session, or has no `span_id` or `trace_id`")
    word, score = label(result.get("label")), typed_cell(result.get("score"))
    # Phoenix has no expectations, so people name them as MLflow does.
    is_expectation = name.startswith("expected")
    created = nanoseconds(row.get("created_at")) or 0
    batch.assess(
        trace_id=row.get("trace_id") or "",
        span_id=label(first(row, "span_id", "context.span_id")),
        # Phoenix's own ids count from 1 on every server.
        assessment_id=stable_id(target, name, row.get("identifier") or "", row["annotator_kind"]),
        type="expectation" if is_expectation else "feedback",
        name=name,
        value=score if word is None else word if is_expectation else verdict(word),
        rationale=label(result.get("explanation")),
        source=_SOURCES.get(row["annotator_kind"], "code"),
        author=label(row.get("user_id")),
        metadata=mapping(row.get("metadata")) | ({} if None in (word, score) else {"score": score}),
        created_ns=created,
        updated_ns=nanoseconds(row.get("updated_at")),
    )
