"""Reading OTLP, as JSON and as protobuf."""

import base64
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
lazy from google.protobuf.message import DecodeError
lazy from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from agentlab.errors import InputError
from agentlab.formats import exact, jsonstream
from agentlab.formats.batch import MALFORMED, Batch, reason
from agentlab.formats.conventions import interpret
from agentlab.formats.values import MAX_COUNT, MAX_TIME, hex_id, label
from agentlab.records.span import Span

KEYS = frozenset(("resourceSpans", "resource_spans", "batches"))

_ERROR = (2, "STATUS_CODE_ERROR", "ERROR", "Error", "2")
_ENTRY_KINDS = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")
_NO_PARENT = ("", "0" * 16)
_SNAKE = re.compile("_([a-z])")


# These have the attributes of the protobuf classes, so that one function reads both.
class _Wire(msgspec.Struct, rename="camel", gc=False):
    pass


class _Values(_Wire):
    values: tuple[_Value, ...] = ()


class _Pairs(_Wire):
    values: tuple[_Pair, ...] = ()


class _Value(_Wire):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Values | None = None
    kvlist_value: _Pairs | None = None


class _Pair(_Wire):
    key: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Event(_Wire):
    name: str = ""
    time_unix_nano: int = 0
    attributes: tuple[_Pair, ...] = ()
    dropped_attributes_count: int = 0


class _Link(_Wire):
    trace_id: str = ""
    span_id: str = ""
    attributes: tuple[_Pair, ...] = ()


class _Status(_Wire):
    code: int | str = 0
    message: str = ""


class _Span(_Wire):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    parent_span_id: str = ""
    name: str = ""
    kind: int | str = 0
    status: _Status = msgspec.field(default_factory=_Status)
    attributes: tuple[_Pair, ...] = ()
    events: tuple[_Event, ...] = ()
    links: tuple[_Link, ...] = ()
    dropped_attributes_count: int = 0
    dropped_events_count: int = 0


class _Resource(_Wire):
    attributes: tuple[_Pair, ...] = ()


class _ScopeSpans(_Wire):
    spans: tuple[_Span, ...] = ()


class _ResourceSpans(_Wire):
    scope_spans: tuple[_ScopeSpans, ...]
    resource: _Resource = msgspec.field(default_factory=_Resource)


class _Request(_Wire):
    resource_spans: tuple[_ResourceSpans, ...]


_decode = msgspec.json.Decoder(_Request, strict=False).decode


def read_json(data: bytes, batch: Batch) -> None:
    """Read a request that follows the specification; `ValidationError`, adding nothing, for any other."""
    for group in jsonstream.decode(_decode, data).resource_spans:
        for scope in group.scope_spans:
            _read_spans(scope.spans, group.resource.attributes, _json_value, hex_id, batch)


def read_leniently(request: dict[str, Any], batch: Batch) -> None:
    """Read a request span by span: one in an older or looser spelling, or with a bad span in it."""
    request = _respelled(request)
    for group in request.get("resourceSpans") or request.get("batches") or ():
        resource = msgspec.convert(group.get("resource", {}), _Resource, strict=False)
        for scope in group.get("scopeSpans") or group.get("instrumentationLibrarySpans") or ():
            spans = []
            for number, span in enumerate(scope.get("spans", ()), 1):
                with batch.part(f"span {number}"):
                    spans.append(msgspec.convert(span, _Span, strict=False))
            _read_spans(spans, resource.attributes, _json_value, hex_id, batch)


def read_proto(data: bytes, batch: Batch) -> None:
    try:
        request = TracesData.FromString(data)
    except DecodeError:
        raise InputError("not a valid OTLP protobuf message") from None
    for group in request.resource_spans:
        for scope in group.scope_spans:
            _read_spans(scope.spans, group.resource.attributes, _proto_value, bytes.hex, batch)


def _read_spans(
    spans: Iterable[Any],
    resource_pairs: Any,
    plain: Callable[[Any], Any],
    to_id: Callable[[Any], str],
    batch: Batch,
) -> None:
    def unpack(pairs: Iterable[Any]) -> dict[str, Any]:
        return {pair.key: (value := pair.value).string_value or plain(value) for pair in pairs}

    resource = unpack(resource_pairs)
    for wire in spans:
        try:
            parent, end, status = to_id(wire.parent_span_id), wire.end_time_unix_nano, wire.status
            span = Span(
                trace_id=to_id(wire.trace_id),
                span_id=to_id(wire.span_id),
                parent_id=None if parent in _NO_PARENT else parent,
                name=wire.name,
                start_ns=wire.start_time_unix_nano,
                end_ns=end or None,
                dropped=wire.dropped_attributes_count + wire.dropped_events_count,
            )
            attributes = unpack(wire.attributes)
            if not (span.trace_id.strip("0") and span.span_id.strip("0")):
                raise InputError("the trace id or the span id is empty or all zeros")
            if not (0 < span.start_ns <= MAX_TIME and 0 <= end <= MAX_TIME) and exact.SPAN not in attributes:
                raise InputError("the start or the end is missing or not nanoseconds since 1970")
            if status.code in _ERROR:
                span.state, span.error = "ERROR", status.message or None
            elif not end:
                span.state = "IN_PROGRESS"
            events = None
            if wire.events:
                span.dropped += sum(event.dropped_attributes_count for event in wire.events)
                events = [
                    {
                        "name": event.name,
                        "time_ns": event.time_unix_nano,
                        "attributes": unpack(event.attributes),
                    }
                    for event in wire.events
                ]
            if not 0 <= span.dropped < MAX_COUNT:
                raise InputError("a count of dropped attributes is out of range")
            if wire.links:
                attributes["links"] = [
                    {
                        "trace_id": to_id(link.trace_id),
                        "span_id": to_id(link.span_id),
                        **unpack(link.attributes),
                    }
                    for link in wire.links
                ]
            if resource and (span.parent_id is None or wire.kind in _ENTRY_KINDS):
                interpret_entry(span, attributes, events, resource, batch)
            else:
                interpret(span, attributes, events, batch)
            batch.spans.append(span)
        except MALFORMED as error:
            batch.problems.append(f"span {wire.name!r:.60}: {reason(error)}")


def interpret_entry(
    span: Span, attributes: dict[str, Any], events: Any, resource: dict[str, Any], batch: Batch
) -> None:
    """`interpret` for a span at which a request enters a service. It alone keeps the service's attributes."""
    if exact.SPAN in attributes:
        interpret(span, attributes, events, batch)
        return
    interpret(span, {"resource": resource, **attributes}, events, batch)
    service = label(resource.get("service.name"))
    if service and not service.startswith("unknown_service"):
        span.source = span.source or service
    span.version = span.version or label(resource.get("service.version"))


def _json_value(value: _Value) -> Any:
    if value.int_value is not None:
        return value.int_value
    if value.array_value is not None:
        return [item.string_value or _json_value(item) for item in value.array_value.values]
    if value.kvlist_value is not None:
        return {
            pair.key: pair.value.string_value or _json_value(pair.value) for pair in value.kvlist_value.values
        }
    scalars = (value.double_value, value.bool_value, value.string_value, value.bytes_value)
    return next((scalar for scalar in scalars if scalar is not None), None)


def _proto_value(value: Any) -> Any:
    if number := value.int_value:
        return number
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [item.string_value or _proto_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {
            pair.key: pair.value.string_value or _proto_value(pair.value)
            for pair in value.kvlist_value.values
        }
    return (
        base64.b64encode(value.bytes_value).decode()
        if kind == "bytes_value"
        else kind and getattr(value, kind)
    )


def _respelled(node: Any) -> Any:
    """Keys in camel case, nulls left out, and integers that JavaScript split in two joined again."""
    if isinstance(node, list):
        return [_respelled(item) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("high"), int) and isinstance(node.get("low"), int):
        return node["high"] << 32 | node["low"] & 0xFFFFFFFF
    return {
        _SNAKE.sub(lambda found: found[1].upper(), key) if "_" in key else key: _respelled(value)
        for key, value in node.items()
        if value is not None
    }
