"""Writing OTLP, with the OpenInference and GenAI attributes that other tools show."""

from collections.abc import Sequence
from typing import Any

import msgspec
lazy from opentelemetry.proto.trace.v1.trace_pb2 import Span as Wire
lazy from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agentlab.formats import exact
from agentlab.formats.parquet import Whole
from agentlab.formats.values import wire_id
from agentlab.records.assessment import Assessment
from agentlab.records.payload import to_json
from agentlab.records.span import Span

_KINDS = ("llm", "chain", "tool", "agent", "retriever", "embedding", "reranker", "guardrail", "evaluator")
_OPERATIONS = {"llm": "chat", "tool": "execute_tool", "agent": "invoke_agent", "embedding": "embeddings"}
_SERVICE = {"service.name": "agentlab"}
_FIELDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def resource_spans(traces: Sequence[Whole]) -> bytes:
    """One item of a request's `resourceSpans`, as JSON."""
    spans = [
        {
            "traceId": wire_id(span.trace_id, 32),
            "spanId": wire_id(span.span_id, 16),
            "parentSpanId": wire_id(span.parent_id, 16) if span.parent_id else "",
            "name": span.name,
            "kind": 1,
            "startTimeUnixNano": str(span.start_ns),
            "endTimeUnixNano": str(_end(span)),
            "attributes": _pairs(_attributes(span, assessments if at == 0 else ())),
            "droppedAttributesCount": min(span.dropped, 2**32 - 1),
            "events": [
                {
                    "name": event["name"],
                    "timeUnixNano": str(event.get("time_ns") or span.start_ns),
                    "attributes": _pairs(event.get("attributes") or {}),
                }
                for event in span.events
            ],
            "status": {"code": 2, "message": span.error or ""} if span.state == "ERROR" else {"code": 1},
        }
        for members, assessments in traces
        for at, span in enumerate(members)
    ]
    group = {"resource": {"attributes": _pairs(_SERVICE)}, "scopeSpans": [{"spans": spans}]}
    return msgspec.json.encode(group)


def protobuf(traces: Sequence[Whole]) -> bytes:
    """Requests joined end to end are one valid request."""
    request = TracesData()
    group = request.resource_spans.add()
    _fill(group.resource, _SERVICE)
    add = group.scope_spans.add().spans.add
    for members, assessments in traces:
        for at, span in enumerate(members):
            wire = add(
                trace_id=bytes.fromhex(wire_id(span.trace_id, 32)),
                span_id=bytes.fromhex(wire_id(span.span_id, 16)),
                parent_span_id=bytes.fromhex(wire_id(span.parent_id, 16)) if span.parent_id else b"",
                name=span.name,
                kind=Wire.SPAN_KIND_INTERNAL,
                start_time_unix_nano=span.start_ns,
                end_time_unix_nano=_end(span),
                dropped_attributes_count=min(span.dropped, 2**32 - 1),
                status={"code": 2, "message": span.error or ""} if span.state == "ERROR" else {"code": 1},
            )
            _fill(wire, _attributes(span, assessments if at == 0 else ()))
            for event in span.events:
                moment = event.get("time_ns") or span.start_ns
                _fill(
                    wire.events.add(name=event["name"], time_unix_nano=moment), event.get("attributes") or {}
                )
    return request.SerializeToString()


def _end(span: Span) -> int:
    return span.end_ns or span.start_ns  # OTLP demands an end


def _attributes(span: Span, assessments: Sequence[Assessment]) -> dict[str, Any]:
    counted = span.input_tokens is not None or span.output_tokens is not None
    standard = {
        "openinference.span.kind": span.kind.upper() if span.kind in _KINDS else "CHAIN",
        "gen_ai.operation.name": _OPERATIONS.get(span.kind),
        "llm.model_name": span.model,
        "gen_ai.request.model": span.model,
        "llm.token_count.prompt": span.input_tokens,
        "llm.token_count.completion": span.output_tokens,
        "llm.token_count.total": (span.input_tokens or 0) + (span.output_tokens or 0) if counted else None,
        "llm.token_count.prompt_details.cache_read": span.cached_tokens,
        "gen_ai.usage.input_tokens": span.input_tokens,
        "gen_ai.usage.output_tokens": span.output_tokens,
        "llm.cost.total": span.cost,
        "session.id": span.session_id,
        "user.id": span.user_id,
    }
    if span.parent_id is None and (span.version or span.tags_json):
        tags = msgspec.json.decode(span.tags_json or "{}")
        standard["metadata"] = to_json(tags | {"version": span.version} if span.version else tags)
    for side, text in (("input", span.inputs_json), ("output", span.outputs_json)):
        if text is not None:
            is_text = text.startswith('"')
            standard[f"{side}.value"] = msgspec.json.decode(text) if is_text else text
            standard[f"{side}.mime_type"] = "text/plain" if is_text else "application/json"
    return exact.attributes(span, standard, assessments, _is_scalar)


def _is_scalar(value: Any) -> bool:
    return type(value) in _FIELDS and (type(value) is not int or -(2**63) <= value < 2**63)


def _pairs(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"stringValue": value} if type(value) is str else _json_value(value)}
        for key, value in attributes.items()
    ]


def _json_value(value: Any) -> dict[str, Any]:
    if not _is_scalar(value):
        return {"stringValue": to_json(value)}
    return {_FIELDS[type(value)]: str(value) if type(value) is int else value}


def _fill(message: Any, attributes: dict[str, Any]) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        slot = add(key=key).value
        if type(value) is str or not _is_scalar(value):
            slot.string_value = value if type(value) is str else to_json(value)
        else:
            setattr(slot, _FIELDS[type(value)].replace("Value", "_value"), value)
