"""Small records in other tools' formats."""

import json

from tests.support.spans import T0

TRACE = "ab" * 16


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if type(value) is int else value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def otlp_span(number, parent=None, attributes=None, *, trace=TRACE, **fields):
    """Span ids are small numbers, and spans start in their order."""
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(T0 + number),
        "endTimeUnixNano": str(T0 + number + 5_000_000),
        "attributes": pairs(attributes or {}),
        **fields,
    }


def otlp_request(*spans, resource=None):
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": list(spans)}]}
    return {"resourceSpans": [group]}


def usage(input_tokens, output_tokens=0, model="gpt-4o-mini"):
    counts = {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}
    return counts | ({"gen_ai.operation.name": "chat", "gen_ai.request.model": model} if model else {})


def mlflow_trace(trace=TRACE, inputs="hello", outputs="hi", *, ensure_ascii=False, assessments=(), **info):
    attributes = {
        "mlflow.traceRequestId": f"tr-{trace}",
        "mlflow.spanType": "AGENT",
        "mlflow.spanInputs": inputs,
        "mlflow.spanOutputs": outputs,
    }
    span = {
        "span_id": "AAAAAAAAAAE=",
        "parent_span_id": None,
        "name": "agent",
        "start_time_unix_nano": T0 + 1,
        "end_time_unix_nano": T0 + 250_000_001,
        "status": {"code": "STATUS_CODE_OK"},
        "attributes": {
            key: json.dumps(value, ensure_ascii=ensure_ascii) for key, value in attributes.items()
        },
    }
    info = {"trace_id": f"tr-{trace}", "state": "OK", "assessments": list(assessments), **info}
    return {"info": info, "data": {"spans": [span]}}


def mlflow_assessment(name, source="HUMAN", **fields):
    return {
        "assessment_id": f"a-{name}",
        "assessment_name": name,
        "source": {"source_type": source, "source_id": "ana"},
        "create_time": "2026-01-01T00:01:00Z",
        "last_update_time": "2026-01-01T00:01:00Z",
        **fields,
    }


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def only_trace(lab):
    [trace_id] = lab.traces()["trace_id"]
    return lab.get_trace(trace_id)


def contents(lab):
    """Every span and assessment of a lab, to compare with another's."""
    traces = [lab.get_trace(trace_id) for trace_id in sorted(lab.traces()["trace_id"])]
    return [(t.spans, sorted(map(repr, t.assessments))) for t in traces]
