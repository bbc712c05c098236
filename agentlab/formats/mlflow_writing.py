"""Writing traces as the JSON that MLflow 3 reads with `Trace.from_json`."""

import base64
from typing import Any

import msgspec

from agentlab.formats import exact
from agentlab.formats.mlflow import CARRIED
from agentlab.formats.values import iso, wire_id
from agentlab.records.assessment import Assessment
from agentlab.records.payload import from_json, to_json, to_text
from agentlab.records.span import Span
from agentlab.records.summary import Summary, summarise

_SOURCES = {"human": "HUMAN", "judge": "LLM_JUDGE", "code": "CODE"}
_PREVIEW = 1000


def trace_json(spans: list[Span], assessments: list[Assessment]) -> bytes:
    summary = summarise(spans)
    trace_id = wire_id(summary.trace_id, 32)
    metadata = {
        "mlflow.trace_schema.version": "3",
        "mlflow.trace.session": summary.session_id,
        "mlflow.trace.user": summary.user_id,
        "mlflow.source.name": summary.source,
        "mlflow.trace.tokenUsage": _usage(summary),
        "mlflow.trace.cost": None if summary.cost is None else {"total_cost": summary.cost},
    }
    tags = {"mlflow.traceName": summary.name, **(from_json(summary.tags_json) or {})}
    info = {
        "trace_id": f"tr-{trace_id}",
        "trace_location": {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}},
        "request_time": iso(summary.start_ns),
        "execution_duration_ms": None if summary.duration_ms is None else round(summary.duration_ms),
        "state": summary.state,
        "request_preview": summary.request and summary.request[:_PREVIEW],
        "response_preview": summary.response and summary.response[:_PREVIEW],
        "trace_metadata": _texts(metadata),
        "tags": _texts(tags | {"version": summary.version} if summary.version else tags),
        "assessments": [_assessment(assessment, trace_id) for assessment in assessments],
    }
    data = {"spans": [_span(span, trace_id) for span in spans]}
    return msgspec.json.encode({"info": _present(info), "data": data})


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _texts(fields: dict[str, Any]) -> dict[str, str]:
    return {key: to_text(value) for key, value in _present(fields).items()}


def _base64(hexadecimal: str) -> str:
    return base64.b64encode(bytes.fromhex(hexadecimal)).decode()


def _usage(counts: Span | Summary) -> dict[str, int] | None:
    if counts.input_tokens is None and counts.output_tokens is None:
        return None
    read, written = counts.input_tokens or 0, counts.output_tokens or 0
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    return _present({**usage, "cache_read_input_tokens": counts.cached_tokens})


def _span(span: Span, trace_id: str) -> dict[str, Any]:
    standard = {
        "mlflow.spanType": span.kind.upper(),
        "mlflow.llm.model": span.model,
        "mlflow.chat.tokenUsage": _usage(span),
        "mlflow.llm.cost": None if span.cost is None else {"total_cost": span.cost},
    }
    attributes = {key: to_json(value) for key, value in exact.attributes(span, standard).items()}
    attributes |= {
        "mlflow.traceRequestId": f'"tr-{trace_id}"',
        "mlflow.spanInputs": span.inputs_json or "null",
        "mlflow.spanOutputs": span.outputs_json or "null",
    }
    code = {"OK": "OK", "ERROR": "ERROR", "IN_PROGRESS": "UNSET"}[span.state]
    return {
        "trace_id": _base64(trace_id),
        "span_id": _base64(wire_id(span.span_id, 16)),
        "parent_span_id": span.parent_id and _base64(wire_id(span.parent_id, 16)),
        "name": span.name,
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "status": {"code": f"STATUS_CODE_{code}", "message": span.error or ""},
        "events": [
            {
                "name": event["name"],
                "time_unix_nano": event.get("time_ns") or span.start_ns,
                "attributes": {key: _event_value(v) for key, v in (event.get("attributes") or {}).items()},
            }
            for event in span.events
        ],
        "attributes": attributes,
    }


def _event_value(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else to_json(value)


def _assessment(assessment: Assessment, trace_id: str) -> dict[str, Any]:
    value = assessment.value
    exactly = {"serialized_value": {"serialization_format": "JSON_FORMAT", "value": to_json(value)}}
    # MLflow's feedback holds a scalar, or a flat list or object of them.
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    body: dict[str, Any]
    if assessment.type == "expectation":
        body = {"value": value} if isinstance(value, str | bool) else exactly
        body = {"value": ""} if value is None else body
    elif any(not isinstance(part, str | int | float) for part in parts):
        body = {"value": to_json(value)}
    else:
        body = (
            {"value": value}
            if value is None or isinstance(value, str | bool)
            else {"value": value, **exactly}
        )
    if assessment.error and assessment.type == "feedback":
        body["error"] = {"error_code": "SCORER_ERROR", "error_message": assessment.error}
    fields = {
        "assessment_id": assessment.assessment_id,
        "assessment_name": assessment.name,
        "trace_id": f"tr-{trace_id}",
        "span_id": assessment.span_id and wire_id(assessment.span_id, 16),
        "source": {"source_type": _SOURCES[assessment.source], "source_id": assessment.author or "default"},
        "create_time": iso(assessment.created_ns),
        "last_update_time": iso(assessment.updated_ns or assessment.created_ns),
        assessment.type: body,
        "rationale": assessment.rationale,
        "metadata": _texts(assessment.metadata) | {CARRIED: to_json(assessment)},
        "valid": True,
    }
    return _present(fields)
