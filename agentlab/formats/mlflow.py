"""Reading MLflow's trace JSON, versions 2 and 3."""

from typing import Any

import msgspec

from agentlab.errors import InputError
from agentlab.formats import exact, jsonstream
from agentlab.formats.batch import MALFORMED, Batch, reason
from agentlab.formats.conventions import add_tags, interpret, unwrap_mlflow
from agentlab.formats.values import MAX_TIME, checked_json, hex_id, label, loads, nanoseconds, verdict
from agentlab.records.assessment import Assessment
from agentlab.records.messages import first
from agentlab.records.span import Nanoseconds, Span, trace_key
from agentlab.records.summary import heads

CARRIED = "agentlab.assessment"
"""The metadata key under which an exported assessment keeps the fields that MLflow has no place for."""

_SOURCES = {"HUMAN": "human", "LLM_JUDGE": "judge", "AI_JUDGE": "judge"}


class _Status(msgspec.Struct, frozen=True, gc=False):
    code: str = ""
    message: str | None = None


class _Context(msgspec.Struct, gc=False):
    span_id: str


class _Span(msgspec.Struct, gc=False):
    name: str
    attributes: dict[str, Any] = {}
    events: list[dict[str, Any]] | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    status: _Status = _Status()
    # Version 2
    context: _Context | None = None
    parent_id: str | None = None
    start_time: int | None = None
    end_time: int | None = None
    status_code: str = ""
    status_message: str | None = None


class Info(msgspec.Struct, gc=False):
    """What MLflow knows of a trace besides its spans."""

    trace_id: str | None = None
    state: str | None = None
    trace_metadata: dict[str, Any] | None = None
    tags: dict[str, Any] | None = None
    assessments: list[Any] | None = None
    # Version 2
    request_id: str | None = None
    status: str | None = None
    request_metadata: dict[str, Any] | None = None

    @property
    def own_id(self) -> str:
        """The id without `tr-` or a location, as the same trace has it in OTLP."""
        if not (given := self.trace_id or self.request_id):
            raise InputError("`info` has no `trace_id`")
        return given.rpartition("/")[2] if given.startswith("trace:/") else trace_key(given)


class _Data(msgspec.Struct, gc=False):
    spans: list[_Span]
    request: str | None = None
    response: str | None = None


class _Trace(msgspec.Struct, gc=False):
    info: Info
    data: _Data


_decode = msgspec.json.Decoder(_Trace, strict=False).decode


def read_json(data: bytes, batch: Batch) -> None:
    """Read one trace; `ValidationError`, adding nothing, if the record is something else."""
    trace = jsonstream.decode(_decode, data)
    trace_id = trace.info.own_id
    if not trace.data.spans:
        raise InputError(f"trace {trace_id} has no spans; export it with its spans included")
    exported = exact.SPAN in trace.data.spans[0].attributes
    spans = []
    for wire in trace.data.spans:
        try:
            spans.append(_span(wire, trace_id, batch))
        except MALFORMED as error:
            batch.problems.append(f"span {wire.name!r:.60}: {reason(error)}")
    if not spans:
        return
    root = spans[0] if spans[0].parent_id is None else heads(spans)[0]
    if not exported:
        _describe(root, trace)
    batch.spans += spans
    if trace.info.assessments:
        read_assessments(trace.info, root.trace_id, batch)


def _span(wire: _Span, trace_id: str, batch: Batch) -> Span:
    if wire.context is None:
        span_id, parent, code, message = (
            wire.span_id,
            wire.parent_span_id,
            wire.status.code,
            wire.status.message,
        )
        start, end = wire.start_time_unix_nano, wire.end_time_unix_nano
    else:
        span_id, parent, code, message = (
            wire.context.span_id,
            wire.parent_id,
            wire.status_code,
            wire.status_message,
        )
        start, end = wire.start_time, wire.end_time
    if not span_id or start is None or not (0 <= start <= MAX_TIME and 0 <= (end or 0) <= MAX_TIME):
        raise InputError("its id or its start is missing, or a time is out of range")
    span = Span(
        trace_id=trace_id,
        span_id=hex_id(span_id),
        parent_id=hex_id(parent) if parent else None,
        name=wire.name,
        start_ns=start,
        end_ns=end or None,
    )
    if code.endswith("ERROR"):
        span.state, span.error = "ERROR", message or None
    elif not end:
        span.state = "IN_PROGRESS"
    unwrap_mlflow(span, wire.attributes)
    interpret(span, wire.attributes, wire.events and [_event(event) for event in wire.events], batch)
    return span


def _event(event: dict[str, Any]) -> dict[str, Any]:
    given = event.get("time_unix_nano") or nanoseconds(event.get("timestamp")) or 0  # version 2 mixes units
    return {
        "name": str(event["name"]),
        "time_ns": msgspec.convert(given, Nanoseconds, strict=False),
        "attributes": dict(event.get("attributes") or {}),
    }


def _describe(root: Span, trace: _Trace) -> None:
    """Put on the root what MLflow keeps beside the spans."""
    info = trace.info
    metadata = info.trace_metadata or info.request_metadata or {}
    given = metadata | info.tags if info.tags else metadata
    tags = {key: value for key, value in given.items() if not key.startswith("mlflow.")}
    root.session_id = label(given.get("mlflow.trace.session")) or root.session_id
    root.user_id = label(given.get("mlflow.trace.user")) or root.user_id
    root.source = label(given.get("mlflow.source.name"))
    root.version = label(first(given, "version", "app_version", "mlflow.modelId")) or root.version
    for key in ("mlflow.sourceRun", "mlflow.source.git.commit"):
        if given.get(key):
            tags[key.removeprefix("mlflow.").replace(".", "_")] = given[key]
    if tags:
        add_tags(root, tags)
    if (info.state or info.status) == "ERROR" and root.parent_id is None:
        root.state = "ERROR"
    if root.inputs_json is None and trace.data.request:
        root.inputs_json = checked_json(trace.data.request)
    if root.outputs_json is None and trace.data.response:
        root.outputs_json = checked_json(trace.data.response)


def read_assessments(info: Info, trace_id: str, batch: Batch) -> None:
    for number, wire in enumerate(info.assessments or (), 1):
        with batch.part(f"assessment {number}"):
            _assessment(wire, trace_id, batch)


def _assessment(wire: dict[str, Any], trace_id: str, batch: Batch) -> None:
    metadata = dict(wire.get("metadata") or {})
    is_expectation = wire.get("expectation") is not None
    body = first(wire, "expectation", "feedback") or {}
    value = loads(body["serialized_value"]["value"]) if body.get("serialized_value") else body.get("value")
    created = nanoseconds(first(wire, "create_time", "create_time_ms")) or 0
    updated = nanoseconds(first(wire, "last_update_time", "last_update_time_ms")) or 0
    withdrawn = wire.get("valid") is False
    if CARRIED in metadata:
        was = exact.checked_assessment(msgspec.json.decode(metadata.pop(CARRIED), type=Assessment))
        if not withdrawn and updated <= (was.updated_ns or was.created_ns):  # not edited in MLflow since
            batch.assessments.append(was)
            return
    name = first(wire, "assessment_name", "name") or wire["assessment_name"]
    if issue := wire.get("issue"):
        name, value, metadata["issue_id"] = "issue", issue["issue_name"], name
    error = body.get("error") or wire.get("error") or {}
    source = wire.get("source") or {}
    batch.assess(
        trace_id=trace_id,
        span_id=label(wire.get("span_id")) and wire["span_id"].lower().removeprefix("0x"),
        assessment_id=wire.get("assessment_id"),
        type="expectation" if is_expectation else "feedback",
        name=name,
        value=value if is_expectation else verdict(value),
        rationale=wire.get("rationale") or None,
        error=label(error.get("error_message") or error.get("error_code")),
        source=_SOURCES.get(source.get("source_type", ""), "code"),
        author=label(source.get("source_id")),
        metadata=metadata,
        created_ns=created,
        # An overridden assessment goes into the history, where it counts in no total.
        updated_ns=max(updated, created + 1) if withdrawn else updated,
        deleted=withdrawn,
    )
