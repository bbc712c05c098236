"""Reading Langfuse downloads, API replies, SDK dumps and bulk exports."""

import re
from functools import lru_cache
from typing import Any

from agentlab.errors import InputError
from agentlab.formats import usage
from agentlab.formats.batch import Batch
from agentlab.formats.conventions import SOURCES, add_tags, span_kind
from agentlab.formats.values import (
    after,
    count,
    decoded,
    label,
    mapping,
    nanoseconds,
    number,
    payload,
    sequence,
    typed_cell,
    verdict,
)
from agentlab.records.messages import first
from agentlab.records.payload import to_json
from agentlab.records.span import Span
from agentlab.records.summary import STAND_IN, heads

_ORIGINS = {"ANNOTATION": "human", "EVAL": "judge"}
_KEPT = ("modelParameters", "promptName", "promptVersion", "completionStartTime", "statusMessage")
_NOT_TAGS = ("attributes", "resourceAttributes", "scope")


def recognises(record: dict[str, Any]) -> bool:
    return _reader(_camel(record)) is not None


def read(record: dict[str, Any], batch: Batch) -> None:
    """Read a trace, one observation or one score."""
    record = _camel(record)
    _reader(record)(record, batch)


def _reader(record: dict[str, Any]) -> Any:
    if "observations" in record or {"id", "timestamp", "htmlPath"} <= record.keys():
        return _read_trace
    if {"id", "traceId", "startTime", "type"} <= record.keys():
        return lambda row, batch: batch.spans.append(_observation(row))
    if {"id", "name", "dataType", "source"} <= record.keys():
        return _read_score
    return _read_trace if {"id", "timestamp", "projectId"} <= record.keys() else None


@lru_cache(maxsize=1024)
def _camel_key(key: str) -> str:
    return re.sub("_([a-z])", lambda found: found[1].upper(), key)


def _camel(record: dict[str, Any]) -> dict[str, Any]:
    return {_camel_key(key): value for key, value in record.items()}


def _read_trace(record: dict[str, Any], batch: Batch) -> None:
    trace = _camel(record["trace"]) if "trace" in record else record
    spans = []
    # The list of traces names observations and scores by id alone.
    for at, item in enumerate(sequence(record.get("observations") or trace.get("observations")), 1):
        if not isinstance(item, str):
            with batch.part(f"observation {at}"):
                spans.append(_observation({"traceId": trace.get("id"), **_camel(item)}))
    if "id" in trace:
        spans = spans or [_stand_in(trace)]
        top = min(heads(spans), key=lambda span: (span.start_ns, span.span_id))
        _label(top, trace)
        add_tags(top, {k: v for k, v in mapping(trace.get("metadata")).items() if k not in _NOT_TAGS})
        _keep_own_payloads(top, trace)
    batch.spans += spans
    for at, item in enumerate(sequence(record.get("scores") or trace.get("scores")), 1):
        if not isinstance(item, str):
            with batch.part(f"score {at}"):
                _read_score({"traceId": trace.get("id"), **_camel(item)}, batch)


def _stand_in(trace: dict[str, Any]) -> Span:
    start = _start(trace, "timestamp")
    return Span(
        trace_id=str(trace["id"]),
        span_id=STAND_IN,
        name=label(trace.get("name")) or "trace",
        start_ns=start,
        end_ns=after(start, number(trace.get("latency"))),
    )


def _keep_own_payloads(root: Span, trace: dict[str, Any]) -> None:
    """A trace has an input and an output of its own, which need not be those of any observation."""
    attributes = root.attributes
    for side, held in (("input", root.inputs), ("output", root.outputs)):
        value = decoded(decoded(trace.get(side)))  # a download encodes JSON text once more
        if value is None or value == held:
            continue
        if root.span_id == STAND_IN:
            setattr(root, f"{side}s_json", to_json(value))
        else:
            attributes[f"trace.{side}"] = value
            root.attributes_json = to_json(attributes)


def _label(span: Span, row: dict[str, Any]) -> None:
    span.session_id = label(row.get("sessionId")) or span.session_id
    span.user_id = label(row.get("userId")) or span.user_id
    span.version = label(row.get("version") or row.get("release")) or span.version
    tags: dict[str, Any] = {str(tag): True for tag in sequence(first(row, "tags", "traceTags"))}
    if row.get("environment") not in (None, "", "default"):
        tags["environment"] = row["environment"]
    if tags:
        add_tags(span, tags)


def _start(row: dict[str, Any], key: str) -> int:
    if (start := nanoseconds(row[key])) is None:
        raise InputError(f"`{key}` is empty")
    return start


def _observation(row: dict[str, Any]) -> Span:
    if not row["id"] or not row["traceId"]:
        raise InputError("`id` or `traceId` is empty")
    row = {key: None if value == "" else value for key, value in row.items()}  # bulk exports have no nulls
    span = Span(
        trace_id=str(row["traceId"]),
        span_id=str(row["id"]),
        parent_id=label(row.get("parentObservationId")),
        name=label(row.get("name")) or "observation",
        kind=span_kind(row.get("type")),
        start_ns=_start(row, "startTime"),
        end_ns=nanoseconds(row.get("endTime")),
        inputs_json=payload(row.get("input")),
        outputs_json=payload(row.get("output")),
        model=label(first(row, "model", "providedModelName")),
    )
    if row.get("level") == "ERROR":
        span.state, span.error = "ERROR", label(row.get("statusMessage"))
    _label(span, row)
    _read_usage(span, row)
    metadata = mapping(row.get("metadata"))
    attributes = {
        **{key: value for key, value in metadata.items() if key != "attributes"},
        **mapping(metadata.get("attributes")),
        **{key: decoded(row[key]) for key in _KEPT if row.get(key)},
    }
    if span.input_tokens and span.cached_tokens is None:  # Langfuse leaves some spellings of it unread
        span.cached_tokens = count(first(attributes, *SOURCES["cached_tokens"].split()))
    span.attributes_json = to_json(attributes) if attributes else None
    return span


def _read_usage(span: Span, row: dict[str, Any]) -> None:
    old = mapping(row.get("usage"))
    if details := mapping(row.get("usageDetails")):
        usage.read_buckets(span, details)
    elif old.get("unit") in (None, "TOKENS"):
        # These are 0 where nothing was counted.
        read = count(old.get("input") or first(row, "inputUsage", "promptTokens"))
        written = count(old.get("output") or first(row, "outputUsage", "completionTokens"))
        if read or written:
            span.input_tokens, span.output_tokens = read, written
    total = first(row, "totalCost", "calculatedTotalCost")
    span.cost = usage.bucket_cost(mapping(row.get("costDetails")) or {"total": total})
    usage.settle(span)


def _read_score(row: dict[str, Any], batch: Batch) -> None:
    subject = _camel(mapping(row.get("subject")))  # where version 3 of the API says what was scored
    if subject.get("kind") == "trace":
        row = {**row, "traceId": subject["id"]}
    elif subject.get("kind") == "observation":
        row = {**row, "traceId": subject.get("traceId"), "observationId": subject["id"]}
    if not (row.get("traceId") or row.get("observationId")):
        raise InputError(
            f"the score {row.get('name')!r} is on a session or a dataset run, not on a trace, "
            "or was fetched without the field `subject`"
        )
    kind, value = row.get("dataType"), row.get("value")
    if kind in (None, "NUMERIC", "BOOLEAN") and value is not None:
        value = bool(typed_cell(value)) if kind == "BOOLEAN" else typed_cell(value)
    else:
        value = row.get("stringValue") or row.get("longStringValue") or value
    is_correction = kind == "CORRECTION"
    created = nanoseconds(first(row, "createdAt", "timestamp")) or 0
    batch.assess(
        trace_id=row.get("traceId") or "",
        span_id=label(row.get("observationId")),
        assessment_id=row.get("id"),
        type="expectation" if is_correction else "feedback",
        name=row["name"],
        value=value if is_correction else verdict(value),
        rationale=label(row.get("comment")),
        source=_ORIGINS.get(row.get("source", ""), "code"),
        author=label(row.get("authorUserId")),
        metadata=mapping(row.get("metadata")),
        created_ns=created,
        updated_ns=nanoseconds(row.get("updatedAt")),
    )
